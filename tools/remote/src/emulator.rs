//! Links a microcontroller's library into firmware that serves it, for one of qemu's boards.

use std::path::Path;
use std::process::{Command, Stdio};

use coco::spec::Spec;
use coco::{Error, Result};
use files::{Output, TempDir};
use serde_json::Value;

use crate::details::damaged;

/// With `-icount shift=5`, qemu's clock goes on by so many nanoseconds for each instruction.
const NANOSECONDS: f64 = 32.0;

const FUNCTIONS: [&str; 5] = ["describe", "create", "run", "reset", "error"];

struct Board {
    /// Those whose instructions it runs.
    cores: &'static [&'static str],
    /// qemu's arguments.
    machine: &'static str,
    /// GCC's name for its core.
    processor: &'static str,
    /// Where the core finds its vector table, and where the largest memory starts.
    vectors: u32,
    memory: u32,
    hertz: f64,
}

const AN386: Board =
    Board { cores: &["m4"], machine: "mps2-an386", processor: "m4", vectors: 0, memory: 0x2100_0000, hertz: 25e6 };

const BOARDS: [Board; 6] = [
    Board {
        cores: &["m0", "m0plus", "m1"],
        machine: "microbit -global nrf51-soc.sram-size=0x10000000",
        processor: "m0",
        memory: 0x2000_0000,
        hertz: 16e6,
        ..AN386
    },
    Board { cores: &["m3"], machine: "mps2-an385", processor: "m3", ..AN386 },
    AN386,
    Board { cores: &["m7"], machine: "mps2-an500", processor: "m7", memory: 0x6000_0000, ..AN386 },
    Board {
        cores: &["m23", "m33", "m35p"],
        machine: "mps3-an524 -global sse-200.CPU0_FPU=on -global sse-200.CPU0_DSP=on",
        processor: "m33",
        vectors: 0x1000_0000,
        memory: 0x6000_0000,
        hertz: 32e6,
    },
    Board {
        cores: &["m52", "m55", "m85"],
        machine: "mps3-an547",
        processor: "m33",
        memory: 0x6000_0000,
        hertz: 32e6,
        ..AN386
    },
];

pub struct Emulator {
    folder: TempDir,
    board: &'static Board,
}

impl Emulator {
    pub fn prepare(path: &Path, library: &[u8], details: &Value, prefix: &str) -> Result<Emulator> {
        let spec: Option<Spec> = details["targets"][0]["spec"].as_str().and_then(|text| text.parse().ok());
        let runs = |board: &&Board| {
            spec.as_ref()
                .and_then(|spec| spec.processor().strip_prefix("cortex-"))
                .is_some_and(|core| board.cores.contains(&core))
        };
        let board = BOARDS.iter().find(runs).ok_or_else(|| damaged(path))?;
        let (folder, Board { vectors, memory, processor, .. }) = (files::temporary_folder()?, board);
        let script = format!(
            "ENTRY(start) SECTIONS {{
  .vectors {vectors} : {{ KEEP(*(.vectors)) }}
  .text {memory} : {{ *(.text* .rodata* .data* .bss*) }}
  .ARM.exidx : {{ *(.ARM.exidx*) }}
  program_end = ALIGN(8);
}}"
        );
        let archive = if library.starts_with(b"!<arch>") { "model.a" } else { "model.o" };
        let sources = [
            (archive, library),
            ("modelc.h", llvm::INTERFACE.as_bytes()),
            ("serve.c", include_bytes!("serve.c")),
            ("serve.ld", script.as_bytes()),
        ];
        let sources = sources.map(|(name, bytes)| (folder.path().join(name), bytes));
        files::write(&Vec::from_iter(sources.iter().map(|(path, bytes)| Output::plain(path, bytes))))?;
        let stated = |key: &str| details["memory"][key].as_u64().ok_or_else(|| damaged(path));
        let has_coprocessor = spec.is_some_and(|spec| spec.has_floats() || spec.has_feature("mve"));
        let linked = Command::new("arm-none-eabi-gcc")
            .current_dir(&folder)
            .args(["-O1", "-ffreestanding", "-nostdlib", "-DMODELC_NO_SYSTEM", &format!("-mcpu=cortex-{processor}")])
            .arg(format!("-DMEMORY_BYTES={}", stated("session_bytes")?))
            .arg(format!("-DSTACK_BYTES={}", stated("stack_bytes")?.next_multiple_of(8)))
            .arg(format!("-DHAS_COPROCESSOR={}", u8::from(has_coprocessor)))
            .args(FUNCTIONS.map(|name| format!("-Dmodelc_{name}={prefix}_{name}")))
            .args(["-T", "serve.ld", "serve.c", archive, "-lgcc", "-o", "serve.elf"])
            .output()
            .map_err(|error| Error::machine(format!("cannot run arm-none-eabi-gcc: {error}; {REMEDY}")))?;
        match String::from_utf8_lossy(&linked.stderr) {
            _ if linked.status.success() => Ok(Emulator { folder, board }),
            text if text.contains(&format!("{prefix}_create")) => {
                Err(Error::invalid(format!("{} has no {prefix}_create; give the --prefix that it has", path.display())))
            }
            text => Err(Error::machine(format!("cannot link {} for the emulator: {}", path.display(), text.trim()))),
        }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new("qemu-system-arm");
        let flags = "-display none -serial null -monitor none -nic none -semihosting -icount shift=5 -kernel serve.elf";
        command.current_dir(&self.folder).arg("-machine").args(self.board.machine.split(' ').chain(flags.split(' ')));
        // It warns of every board that has a network card.
        command.stderr(Stdio::null());
        command
    }

    pub fn instructions(&self, ticks: f64) -> u64 {
        (ticks * 1e9 / self.board.hertz / NANOSECONDS).round() as u64
    }
}

pub const REMEDY: &str = "install qemu-system-arm and gcc-arm-none-eabi";

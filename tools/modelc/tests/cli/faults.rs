//! Faults around the compiler: a clear error, nothing half-written and nothing lost, for root as for any user.

use std::ffi::{OsStr, c_int};
use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::folder::{Folder, output};
use crate::onnx::{F32, Graph, identity};

/// A folder with an old library and header, and with `tmp` for the temporary files of its commands.
struct Scene {
    folder: Folder,
    before: Vec<(String, Option<Vec<u8>>)>,
}

impl Scene {
    fn new(prepare: impl FnOnce(&Folder)) -> Self {
        let folder = Folder::new();
        folder.succeeds("model.onnx");
        folder.write("model.onnx", identity(F32, "100,100"));
        fs::create_dir(folder.path("tmp")).unwrap();
        prepare(&folder);
        Self { before: contents(&folder), folder }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.folder.command(line);
        command.env("TMPDIR", self.folder.path("tmp")).env("RAYON_NUM_THREADS", "2");
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    #[track_caller]
    fn fails(&self, command: &mut Command, status: i32, cause: &str) {
        let output = command.output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(status) && error.contains(cause),
            "{command:?}: {}\n{error}",
            output.status
        );
        self.check_untouched();
    }

    fn temporary_files(&self) -> usize {
        fs::read_dir(self.folder.path("tmp")).unwrap().count()
    }

    #[track_caller]
    fn check_untouched(&self) {
        assert!(contents(&self.folder) == self.before, "{:?}", self.folder.names());
        assert_eq!(self.temporary_files(), 0);
    }

    /// Starts a compile whose linker never finishes. Gives it, and the ids of the linker and of its parent.
    fn stuck_in_the_linker() -> (Self, Child, [c_int; 2]) {
        let scene = Self::new(|folder| {
            folder.write_program("ld.lld-22", "echo $$ $PPID > ids; exec sleep 100");
            output(Command::new("mkfifo").arg(folder.path("ids")));
        });
        let path = format!("{}:{}", scene.folder.path("").display(), std::env::var("PATH").unwrap());
        let mut command = scene.command("model.onnx");
        // SAFETY: these are plain system calls. The tests themselves may have been started with these ignored.
        let heed = || [libc::SIGINT, libc::SIGHUP].map(|signal| unsafe { libc::signal(signal, libc::SIG_DFL) });
        let child = before_start(&mut command, move || _ = heed()).env("PATH", path).spawn().unwrap();
        let line = BufReader::new(File::open(scene.folder.path("ids")).unwrap()).lines().next().unwrap().unwrap();
        let (linker, parent) = line.split_once(' ').unwrap();
        (scene, child, [linker, parent].map(|id| id.parse().unwrap()))
    }
}

fn contents(folder: &Folder) -> Vec<(String, Option<Vec<u8>>)> {
    let content = |name: &str| folder.path(name).is_file().then(|| folder.read(name));
    folder.names().into_iter().map(|name| (name.clone(), content(&name))).collect()
}

/// `call` makes only system calls, in the child.
fn before_start(command: &mut Command, call: impl Fn() + Send + Sync + 'static) -> &mut Command {
    let call = move || {
        call();
        Ok(())
    };
    // SAFETY: system calls are safe between `fork` and `exec`.
    unsafe { command.pre_exec(call) }
}

fn limited(command: &mut Command, resource: libc::__rlimit_resource_t, most: u64) -> &mut Command {
    let limit = libc::rlimit { rlim_cur: most, rlim_max: most };
    // SAFETY: the limit outlives the call.
    before_start(command, move || _ = unsafe { libc::setrlimit(resource, &limit) })
}

fn send(process: c_int, signal: c_int) {
    // SAFETY: it takes plain numbers.
    assert_eq!(unsafe { libc::kill(process, signal) }, 0);
}

#[track_caller]
fn wait_until(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn a_full_disk_is_status_5() {
    let scene = Scene::new(|folder| {
        folder.succeeds("model.onnx -o wide.so");
        ["old.txt", "old.npy", "old.png"].into_iter().for_each(|name| folder.write(name, "old"));
        ["full.npy", "full.html"].into_iter().for_each(|name| symlink("/dev/full", folder.path(name)).unwrap());
    });
    for (line, most_bytes, cause) in [
        ("model.onnx", 100, "cannot write temporary files in"),
        ("model.onnx -o model.a", 100, "cannot write temporary files in"),
        ("model.onnx --emit llvm -o old.txt", 100, "cannot write old.txt"),
        ("run wide.so -o old.png -o old.npy", 30_000, "cannot write old.npy"),
        ("diff model.onnx --library wide.so --against onnxruntime", 10, "cannot write"),
    ] {
        scene.fails(limited(&mut scene.command(line), libc::RLIMIT_FSIZE, most_bytes), 5, cause);
    }
    for line in [
        "model.onnx -o /dev/full",
        "run wide.so -o old.png -o full.npy",
        "diff model.onnx --against interpreter --report full.html",
    ] {
        scene.fails(&mut scene.command(line), 5, "No space left");
    }
    let full = File::options().write(true).open("/dev/full").unwrap();
    scene.fails(scene.command("model.onnx --emit llvm").stdout(full), 5, "standard output");
}

#[test]
fn a_lack_of_permission_is_status_5() {
    let scene = Scene::new(|folder| fs::create_dir_all(folder.path("shut/inner")).unwrap());
    for (name, mode, line) in [
        ("", 0o555, "model.onnx"),
        ("", 0o555, "run model.so -o new.npy"),
        ("tmp", 0o555, "model.onnx"),
        ("shut", 0, "model.onnx -o shut/inner/model.so"),
        ("model.onnx", 0, "model.onnx"),
    ] {
        let (path, mut command) = (scene.folder.path(name), scene.command(line));
        let usual = fs::metadata(&path).unwrap().permissions();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        // SAFETY: it takes plain numbers. Without these two capabilities, root obeys a file's mode too.
        let obey = || _ = [1_u64, 2].map(|capability| unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) });
        let output = before_start(&mut command, obey).output().unwrap();
        fs::set_permissions(&path, usual).unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(5) && error.contains("Permission denied"), "{name}, {line}: {error}");
        scene.check_untouched();
    }
}

#[test]
fn an_interrupt_leaves_no_file_and_no_linker() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        let (scene, child, processes) = Scene::stuck_in_the_linker();
        assert!(scene.temporary_files() > 0);
        send(child.id() as c_int, signal);
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.signal(), &output.stderr[..]), (Some(signal), &b""[..]));
        assert!(processes.iter().all(|id| !Path::new(&format!("/proc/{id}")).exists()));
        scene.check_untouched();
    }
}

#[test]
fn a_compiler_that_is_killed_or_crashes_says_so_and_leaves_nothing() {
    for (signal, most_memory, status, cause) in [
        (libc::SIGKILL, None, 5, "out of memory"),
        (libc::SIGABRT, Some(1 << 20), 5, "out of memory"),
        (libc::SIGABRT, None, 70, "report it"),
    ] {
        let (scene, child, [linker, compiler]) = Scene::stuck_in_the_linker();
        for (resource, most) in
            most_memory.map(|most| (libc::RLIMIT_DATA, most)).into_iter().chain([(libc::RLIMIT_CORE, 0)])
        {
            // SAFETY: the limit outlives the call.
            unsafe {
                libc::prlimit(
                    compiler,
                    resource,
                    &libc::rlimit { rlim_cur: most, rlim_max: most },
                    std::ptr::null_mut(),
                )
            };
        }
        send(compiler, signal);
        let output = child.wait_with_output().unwrap();
        assert!(output.status.code() == Some(status) && String::from_utf8_lossy(&output.stderr).contains(cause));
        assert!(!Path::new(&format!("/proc/{linker}")).exists());
        scene.check_untouched();
    }
}

#[test]
fn killing_modelc_outright_ends_its_work_too() {
    let (scene, child, [linker, _]) = Scene::stuck_in_the_linker();
    send(child.id() as c_int, libc::SIGKILL);
    // The pipes close when the last of its processes ends.
    child.wait_with_output().unwrap();
    send(linker, libc::SIGKILL);
    scene.check_untouched();
}

#[test]
fn an_interrupt_waits_for_files_that_are_on_their_way_and_an_ignored_one_stops_nothing() {
    let scene = Scene::new(|folder| drop(folder.succeeds("model.onnx -o expected.so")));
    let folder = &scene.folder;
    for (signal, ending) in [(libc::SIGTERM, Some(libc::SIGTERM)), (libc::SIGHUP, None)] {
        folder.write("model.so", "old");
        // The lock holds the compile back as another one's renames would.
        let lock = File::open(folder.path("")).unwrap();
        lock.lock().unwrap();
        // SAFETY: it takes plain numbers.
        let as_nohup = || _ = unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
        let child = before_start(&mut scene.command("model.onnx"), as_nohup).spawn().unwrap();
        wait_until(|| folder.names().len() > scene.before.len());
        send(child.id() as c_int, signal);
        lock.unlock().unwrap();
        let status = child.wait_with_output().unwrap().status;
        assert!(status.signal() == ending && status.success() == ending.is_none(), "{status}");
        assert!(
            folder.read("model.so") == folder.read("expected.so")
                && folder.read("model.h") == folder.read("expected.h")
        );
        assert_eq!((folder.names().len(), scene.temporary_files()), (scene.before.len(), 0));
    }
}

#[test]
fn of_two_compiles_to_one_output_one_leaves_both_its_files() {
    let scene = Scene::new(|_| {});
    let (folder, prefixes) = (&scene.folder, ["first", "second"]);
    let lock = File::open(folder.path("")).unwrap();
    lock.lock().unwrap();
    let children = prefixes.map(|prefix| scene.command("model.onnx --prefix").arg(prefix).spawn().unwrap());
    // Both are let go at once, when each has staged its two files, unless one has tired of waiting.
    let old = fs::metadata(folder.path("model.so")).unwrap().ino();
    let is_replaced = || fs::metadata(folder.path("model.so")).unwrap().ino() != old;
    wait_until(|| folder.names().len() == scene.before.len() + 4 || is_replaced());
    lock.unlock().unwrap();
    assert!(children.into_iter().all(|child| child.wait_with_output().unwrap().status.success()));
    let header = String::from_utf8(folder.read("model.h")).unwrap();
    let winner = prefixes.into_iter().find(|prefix| header.contains(&format!(" {prefix}_run("))).unwrap();
    folder.succeeds(&format!("run model.so --prefix {winner}"));
    assert_eq!((folder.names().len(), scene.temporary_files()), (scene.before.len(), 0));
}

#[test]
fn a_lack_of_memory_or_threads_is_status_5() {
    let scene = Scene::new(|_| {});
    let capped = |line: &str| {
        let mut command = scene.command(line);
        limited(&mut command, libc::RLIMIT_DATA, 1 << 28);
        command
    };
    scene.fails(&mut capped("diff model.onnx --against interpreter --samples 4000000000"), 5, "out of memory");
    scene.fails(capped("model.onnx").env("RUST_MIN_STACK", "1000000000"), 5, "cannot start a thread");
    for line in ["model.onnx", "inspect model.onnx"] {
        scene.fails(capped(line).env("RUST_MIN_STACK", "100000000"), 5, "RAYON_NUM_THREADS");
    }
}

#[test]
fn any_bytes_may_name_a_file() {
    let folder = Folder::new();
    let spec = folder.succeeds("targets native");
    for stem in ["-a b 'c' $d \"модель\" 模型\n@e=f".as_bytes(), b"caf\xe9\xff"] {
        let name = |before: &str, after: &str| {
            OsStr::from_bytes(&[before.as_bytes(), stem, after.as_bytes()].concat()).to_owned()
        };
        let path = |after: &str| folder.path("").join(name("", after));
        fs::copy(folder.path("model.onnx"), path(".onnx")).unwrap();
        fs::write(path(".spec"), &spec).unwrap();
        fs::create_dir(path("")).unwrap();
        let modelc = |line: &str, flags: &[(&str, &str)], model: &str| {
            let mut command = folder.command(line);
            command.args(flags.iter().map(|(flag, end)| name(flag, end))).arg("--").arg(name("", model));
            output(command.env("TMPDIR", path("")))
        };
        modelc("", &[("--data-layout=@", ".spec")], ".onnx");
        modelc("run", &[("--output=y=", ".npy")], ".so");
        modelc("inspect --json", &[], ".so");
        let flags = [("--input=", ".npy"), ("--library=", ".so"), ("--report=", ".html")];
        modelc("diff --against interpreter --json", &flags, ".onnx");
        assert!([".h", ".html"].iter().all(|end| path(end).is_file()));
        assert_eq!(fs::read_dir(path("")).unwrap().count(), 0);
    }
}

#[test]
fn no_output_replaces_external_data_under_any_name() {
    let scene = Scene::new(|folder| {
        let graph = Graph::default().external_weights("w", &[2], "w.npy").node("Add", "", &["x", "w"], "y");
        folder.write("model.onnx", graph.finish(F32, &[2], "y"));
        folder.write("w.npy", [0; 8]);
        symlink("w.npy", folder.path("soft.npy")).unwrap();
        symlink("w.npy", folder.path("header.h")).unwrap();
        symlink(".", folder.path("here")).unwrap();
        fs::hard_link(folder.path("model.onnx"), folder.path("hard.npy")).unwrap();
    });
    for verb in ["model.onnx -o", "run model.onnx -o", "diff model.onnx --against interpreter --report"] {
        for name in ["w.npy", "soft.npy", "here/w.npy", "hard.npy"] {
            scene.fails(scene.command(verb).arg(name), 2, "it is an input");
        }
    }
    scene.fails(&mut scene.command("model.onnx -o header.so"), 2, "header.h: it is an input");
    scene.fails(&mut scene.command("run model.so -o new.npy -o here/new.npy"), 2, "two outputs");
}

#[test]
fn standard_output_may_be_closed_or_appended_to() {
    let folder = Folder::new();
    // SAFETY: it takes a plain number.
    output(before_start(&mut folder.command("model.onnx"), || _ = unsafe { libc::close(1) }));
    folder.succeeds("run model.so");

    folder.write("log", "earlier\n");
    let log = File::options().append(true).open(folder.path("log")).unwrap();
    output(folder.command("model.onnx --emit coco -o /dev/stdout").stdout(log));
    assert_eq!(folder.read("log"), format!("earlier\n{}", folder.succeeds("model.onnx --emit coco")).as_bytes());
}

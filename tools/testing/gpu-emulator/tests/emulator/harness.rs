//! Wraps a few lines of PTX in a kernel and runs it.

use modelc_gpu_emulator::{Config, Device, Fault, Launch};

pub const SM_90: &str = ".version 7.8\n.target sm_90\n.address_size 64\n";

/// A kernel `k` over the buffers `%in` and `%out`. `%t` is the thread, `%b` the block, and `%mine`, `%result` and
/// `%slot` are the thread's word of the input, the output and the shared array `tile`.
pub fn kernel(header: &str, body: &str) -> String {
    format!(
        "{header}.extern .shared .align 16 .b8 tile[];
        .visible .entry k(.param .u64 .ptr .global .align 16 input, .param .u64 output) {{
        .reg .pred %p<4>; .reg .b16 %h<8>; .reg .b32 %r<16>, %t, %b, %slot; .reg .b64 %d<8>, %in, %out, %mine, %result;
        ld.param.b64 %in, [input]; ld.param.b64 %out, [output]; mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x;
        mad.wide.u32 %mine, %t, 4, %in; mad.wide.u32 %result, %t, 4, %out;
        mov.b32 %slot, tile; mad.lo.s32 %slot, %t, 4, %slot;
        {body}
        ret;\n}}\n"
    )
}

/// A launch with 1 kB for `tile`.
pub fn linear(blocks: u32, threads: u32) -> Launch {
    Launch { blocks, threads, shared_bytes: 1024 }
}

pub fn device() -> Device {
    Device::new(Config { capability: 90, patience: 100_000, ..Config::default() })
}

pub fn run_module(text: &str, launch: Launch, input: &[u32], outputs: usize) -> Result<Vec<u32>, Fault> {
    let mut device = device();
    let module = device.load(text)?;
    let input = device.upload(&input.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())?;
    let output = device.allocate(4 * outputs)?;
    device.launch(&module, "k", launch, &[&input.to_le_bytes(), &output.to_le_bytes()])?;
    Ok(device.read(output, 4 * outputs)?.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect())
}

/// Runs `body` on the input 0, 1, .. 255, with an output word for each thread of a block.
pub fn run(blocks: u32, threads: u32, body: &str) -> Result<Vec<u32>, Fault> {
    run_module(&kernel(SM_90, body), linear(blocks, threads), &Vec::from_iter(0..256), threads as usize)
}

/// Checks what each thread of one block leaves in `%r0`.
#[track_caller]
pub fn check_threads(threads: u32, body: &str, expected: impl Fn(u32) -> u32) {
    let results = run(1, threads, &format!("{body} st.global.b32 [%result], %r0;")).unwrap();
    assert_eq!(results, Vec::from_iter((0..threads).map(expected)), "{body}");
}

/// Runs a module whose threads each turn three 64-bit inputs into one, on every triple of `values`.
pub fn map_triples(text: &str, values: &[u64]) -> Vec<([u64; 3], u64)> {
    let n = values.len();
    let triples: Vec<_> = (0..n.pow(3)).map(|i| [i / n / n, i / n % n, i % n].map(|i| values[i])).collect();
    let input: Vec<_> = triples.as_flattened().iter().flat_map(|&value| [value as u32, (value >> 32) as u32]).collect();
    let output = run_module(text, linear(n as u32, (n * n) as u32), &input, 2 * triples.len()).unwrap();
    triples.into_iter().zip(output.chunks(2).map(|pair| u64::from(pair[1]) << 32 | u64::from(pair[0]))).collect()
}

/// Runs instructions whose sources are in registers 1 to 3 of each width. The result is in `%d0`, `%r0`, `%h0` or
/// `%p0`, and the others stay zero.
pub fn evaluate(instructions: &str, values: &[u64]) -> Vec<([u64; 3], u64)> {
    let load =
        |i: usize| format!("ld.b64 %d{i}, [%d4+{}]; cvt.u32.u64 %r{i}, %d{i}; cvt.u16.u64 %h{i}, %d{i};", 8 * i - 8);
    let body = format!(
        "mad.lo.s32 %r4, %b, {}, %t; mad.wide.u32 %d4, %r4, 24, %in; {}
        mad.wide.u32 %result, %r4, 8, %out; mov.b64 %d0, 0; mov.b32 %r0, 0; mov.b16 %h0, 0; mov.pred %p0, 0;
        {instructions};
        cvt.u32.u16 %r4, %h0; selp.b32 %r5, 1, 0, %p0; or.b32 %r4, %r4, %r5; or.b32 %r0, %r0, %r4;
        mad.wide.u32 %d0, %r0, 1, %d0; st.global.b64 [%result], %d0;",
        values.len().pow(2),
        [1, 2, 3].map(load).concat()
    );
    map_triples(&kernel(SM_90, &body), values)
}

#[track_caller]
pub fn check(instructions: &str, values: &[u64], expected: impl Fn(u64, u64, u64) -> u64) {
    for ([a, b, c], result) in evaluate(instructions, values) {
        assert_eq!(result, expected(a, b, c), "{instructions} on {a:#x}, {b:#x}, {c:#x}");
    }
}

/// Integers at the edges of each width.
pub const INTEGERS: &[u64] =
    &[0, 1, 7, 33, 0x80, 0x8000, 0x7fff_ffff, 0x8000_0000, 0x1234_5678_9abc_def1, 1 << 63, !6, u64::MAX];

//! Runs a compiled graph on one thread, and then on several, after the risky inputs and with outputs in place. Every
//! buffer that it is given lies between guard pages.

use modelc_compiler::{Artifact, stages};
use modelc_runtime::{ErrorKind, Options, Session, abi};

use crate::guarded::GuardedBuffer;
use crate::{Request, Result, Run, Tensor};

/// The outputs of each run, which both ways must give bit for bit.
pub fn outputs(artifact: &Artifact, request: &Request) -> Result<Vec<Run>> {
    let folder = files::temporary_folder()?;
    let path = stages::library_in(folder.path(), artifact);
    artifact.write(&path)?;
    // SAFETY: modelc has just written the file, in a folder that nothing else knows.
    let library = unsafe { remote::load(&path, "modelc", |error| coco::Error::machine(error.to_string())) }?;
    let session = |threads| library.session(&Options::default().threads(threads));
    let (mut alone, mut shared) = (session(1)?, session(request.threads)?);
    let plain = request.runs.iter().map(|inputs| run(&mut alone, inputs, None, true)).collect::<Result<Vec<_>>>()?;
    for (number, inputs) in request.risky.iter().enumerate() {
        let Err(error) = run(&mut shared, inputs, None, number % 2 == 0) else { continue };
        let kind = error.downcast_ref().map(modelc_runtime::Error::kind);
        if !matches!(kind, Some(ErrorKind::BadValue | ErrorKind::BadArgument | ErrorKind::NoMemory)) {
            return Err(format!("risky inputs give: {error}").into());
        }
    }
    shared.reset()?;
    for (number, (inputs, expected)) in request.runs.iter().zip(&plain).enumerate() {
        if run(&mut shared, inputs, Some(expected), number % 2 == 0)? != *expected {
            return Err(format!("run {number} gives other bits on {} threads, in place", request.threads).into());
        }
    }
    Ok(plain)
}

/// The outputs are written to buffers of exactly the sizes of `like`, or else lent.
fn run(session: &mut Session, inputs: &Run, like: Option<&Run>, ends_at_guard: bool) -> Result<Run> {
    let raw = |(tensor, buffer): (&Tensor, &mut GuardedBuffer)| abi::Tensor {
        data: buffer.address(),
        bytes: tensor.data.len(),
        dims: tensor.shape.as_ptr(),
        rank: tensor.shape.len() as i32,
        dtype: tensor.dtype,
        memory: abi::HOST,
    };
    let given = inputs.iter().map(|input| GuardedBuffer::new(&input.data, ends_at_guard)?.read_only());
    let poisoned =
        like.into_iter().flatten().map(|output| GuardedBuffer::new(&vec![0xa5; output.data.len()], ends_at_guard));
    let (mut given, mut storage) =
        (given.collect::<std::io::Result<Vec<_>>>()?, poisoned.collect::<std::io::Result<Vec<_>>>()?);
    let inputs: Vec<_> = inputs.iter().zip(&mut given).map(raw).collect();
    let mut outputs: Vec<_> = like.into_iter().flatten().zip(&mut storage).map(raw).collect();
    outputs.resize(session.library().entries()[0].outputs.len(), abi::Tensor::LENT);
    // SAFETY: every buffer has the size that its tensor states, and outlives the call.
    unsafe { session.run_raw(0, &inputs, &mut outputs) }?;
    // SAFETY: the run has set each output's arrays and their lengths, and the session has made no call since.
    let kept = |output: &abi::Tensor| unsafe {
        let (shape, data) = (abi::array(output.dims, output.rank as usize), abi::array(output.data, output.bytes));
        Tensor { dtype: output.dtype, shape: shape.to_vec(), data: data.to_vec() }
    };
    Ok(outputs.iter().map(kept).collect())
}

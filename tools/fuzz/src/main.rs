//! Serves `models/generator`, a line of JSON each way for each graph: it compiles the model, and gives the outputs of
//! the library and of coco's evaluator. Its first line says what the compiler offers on this machine.

use std::error::Error;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use coco::spec::Spec;
use coco::{Type, evaluate};
use modelc_compiler::{ErrorKind, Numerics, Options, compile, stages};
use modelc_runtime::{DataType, Library, Tensor};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Deserialize)]
struct Request {
    model: PathBuf,
    target: String,
    data_layout: String,
    pipeline: String,
    shapes: Vec<String>,
    threads: usize,
    exact: bool,
    inputs: Vec<Encoded>,
}

#[derive(Deserialize, Serialize, PartialEq)]
struct Encoded {
    dtype: i32,
    shape: Vec<usize>,
    /// In Base64.
    data: String,
}

fn main() -> Result<()> {
    println!("{}", json!({ "targets": targets()?, "pipeline": modelc_compiler::pipeline(&Options::default())? }));
    for line in std::io::stdin().lines() {
        let request = serde_json::from_str(&line?)?;
        let answer = phase::catch_panic(|| Ok(answer(&request))).unwrap_or_else(|panic| Err(panic.into()));
        let failure = |error: Box<dyn Error>| {
            let unsupported = error.downcast_ref().map(modelc_compiler::Error::kind) == Some(ErrorKind::Unsupported);
            json!({ "error": error.to_string(), "unsupported": unsupported })
        };
        println!("{}", answer.unwrap_or_else(failure));
    }
    Ok(())
}

/// The named targets that this machine can run, `native` first.
fn targets() -> Result<Vec<String>> {
    let specs = |name: &str| -> Result<_> { Ok(Spec::parse_list(&modelc_compiler::target_specs(name)?.join("\n"))?) };
    let native = specs("native")?.remove(0);
    let runs_here = |spec: &Spec| {
        spec.triple() == native.triple() && spec.features().iter().all(|feature| native.features().contains(feature))
    };
    let named = modelc_compiler::targets().into_iter().filter(|target| target.description.is_some());
    Ok(named.map(|target| target.name).filter(|name| specs(name).is_ok_and(|all| all.iter().any(runs_here))).collect())
}

fn answer(request: &Request) -> Result<Value> {
    let options = Options::default().target(&request.target).data_layout(&request.data_layout).verify(true);
    let options = options.numerics(if request.exact { Numerics::Exact } else { Numerics::Standard });
    let options = request.shapes.iter().fold(options.pipeline(&request.pipeline), Options::shape);
    let data = request.inputs.iter().map(|input| Ok(BASE64_STANDARD.decode(&input.data)?));
    let data: Vec<_> = data.collect::<Result<_>>()?;
    Ok(json!({ "library": library(request, &options, &data)?, "evaluator": evaluator(request, &options, data)? }))
}

fn library(request: &Request, options: &Options, data: &[Vec<u8>]) -> Result<Vec<Encoded>> {
    let folder = files::temporary_folder()?;
    let path = folder.path().join("model.so");
    compile(&request.model, options)?.write(&path)?;
    // SAFETY: modelc has just written the file, in a folder that nothing else knows.
    let library = unsafe { Library::load(&path) }?;
    let mut inputs = Vec::new();
    for (input, bytes) in request.inputs.iter().zip(data) {
        inputs.push(Tensor::from_bytes(DataType::from_code(input.dtype).ok_or("no such type")?, &input.shape, bytes)?);
    }
    let run = |session: &mut modelc_runtime::Session| -> Result<Vec<_>> {
        let outputs = session.run(&inputs)?;
        Ok(outputs
            .iter()
            .map(|output| encode(output.dtype().code(), output.shape().to_vec(), output.bytes()))
            .collect())
    };
    let session = |threads| library.session(&modelc_runtime::Options::default().threads(threads));
    let (alone, mut shared) = (run(&mut session(1)?)?, session(request.threads)?);
    // The second run finds the arena used, and the workers awake.
    for turn in ["first", "second"] {
        if run(&mut shared)? != alone {
            return Err(
                format!("the {turn} run on {} threads gives other bits than one thread", request.threads).into()
            );
        }
    }
    Ok(alone)
}

fn evaluator(request: &Request, options: &Options, data: Vec<Vec<u8>>) -> Result<Vec<Encoded>> {
    let mut inputs = Vec::new();
    for (input, bytes) in request.inputs.iter().zip(data) {
        let shape = input.shape.iter().map(|&extent| extent as i64).collect();
        inputs.push(evaluate::Tensor {
            ty: Type::from_code(input.dtype).ok_or("no such type")?,
            shape,
            data: bytes.into(),
        });
    }
    let outputs = evaluate::run(&stages::import(&request.model, options)?.0.functions[0], &inputs)?;
    let shape = |output: &evaluate::Tensor| output.shape.iter().map(|&extent| extent as usize).collect();
    Ok(outputs.iter().map(|output| encode(output.ty.code(), shape(output), &output.data)).collect())
}

fn encode(dtype: i32, shape: Vec<usize>, bytes: &[u8]) -> Encoded {
    Encoded { dtype, shape, data: BASE64_STANDARD.encode(bytes) }
}

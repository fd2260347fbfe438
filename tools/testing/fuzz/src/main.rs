//! Serves `models/generator`, a line of JSON each way for each graph: it compiles the model, and gives the outputs of
//! the library and of coco's evaluator. Its first line says what the compiler offers on this machine, and with the GPU
//! emulator that an argument may name.

mod guarded;
mod library;

use std::error::Error;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use coco::spec::{Architecture, Spec};
use coco::{Type, evaluate};
use modelc_compiler::{ErrorKind, Numerics, Options, compile, stages};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// What a hostile size may allocate before it fails.
const MOST_BYTES: u64 = 1 << 30;
/// Node and qemu inherit the limit. Each of Node's threads sets half a gigabyte aside, and qemu its board's memory.
const MOST_REMOTE_BYTES: u64 = 4 << 30;

#[derive(Deserialize)]
struct Request {
    model: PathBuf,
    target: String,
    data_layout: String,
    pipeline: String,
    shapes: Vec<String>,
    dims: Vec<String>,
    arguments: Vec<String>,
    threads: usize,
    exact: bool,
    /// Asks for the evaluator's outputs with `exact` numerics too.
    defined_by_exact: bool,
    runs: Vec<Run>,
    /// Inputs that the library need only survive.
    risky: Vec<Run>,
}

/// The inputs or the outputs of one run.
type Run = Vec<Tensor>;

#[derive(Deserialize, Serialize, PartialEq)]
struct Tensor {
    dtype: i32,
    shape: Vec<i64>,
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    data: Vec<u8>,
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

fn main() -> Result<()> {
    // SAFETY: the emulator has no initialisers. Its soname makes it the driver of every library that is loaded later.
    let driver = std::env::args_os().nth(1).map(|path| unsafe { libloading::Library::new(path) }).transpose()?;
    let mut targets = targets()?;
    targets.extend(["cortex-m0plus", "cortex-m4", "cortex-m55"].map(String::from));
    targets.extend(driver.iter().flat_map(|_| ["cuda:sm_75", "cuda:sm_80", "cuda:sm_90"]).map(String::from));
    println!("{}", json!({ "targets": targets, "pipeline": modelc_compiler::pipeline(&Options::default())? }));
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

/// The named targets that this machine or its Node can run, `native` first.
fn targets() -> Result<Vec<String>> {
    let specs = |name: &str| -> Result<_> { Ok(Spec::parse_list(&modelc_compiler::target_specs(name)?.join("\n"))?) };
    let native = specs("native")?.remove(0);
    let runs_here = |spec: &Spec| {
        let has_features = spec.features().iter().all(|feature| native.features().contains(feature));
        spec.architecture() == Some(Architecture::Wasm32) || spec.triple() == native.triple() && has_features
    };
    let named = modelc_compiler::targets().into_iter().filter(|target| target.description.is_some());
    Ok(named.map(|target| target.name).filter(|name| specs(name).is_ok_and(|all| all.iter().any(runs_here))).collect())
}

fn answer(request: &Request) -> Result<Value> {
    let rlim_cur = if request.target.starts_with("wasm") || request.target.starts_with("cortex-m") {
        MOST_REMOTE_BYTES
    } else {
        MOST_BYTES
    };
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::setrlimit(libc::RLIMIT_DATA, &libc::rlimit { rlim_cur, rlim_max: MOST_REMOTE_BYTES }) };
    let options = Options::default().data_layout(&request.data_layout).verify(true);
    let options = options.numerics(if request.exact { Numerics::Exact } else { Numerics::Standard });
    let options = request.shapes.iter().fold(options.pipeline(&request.pipeline), Options::shape);
    let options =
        request.arguments.iter().fold(request.dims.iter().fold(options, Options::dim), Options::plugin_argument);
    let mut targeted = options.clone().target(&request.target);
    let artifact = match compile(&request.model, &targeted) {
        // A microcontroller takes no size without a bound.
        Err(error) if error.to_string().contains("planned ahead") => {
            targeted = options;
            compile(&request.model, &targeted)
        }
        compiled => compiled,
    };
    let (library, options) = (library::outputs(&artifact?, request)?, targeted);
    let mut answer = json!({ "library": library, "evaluator": evaluator(request, &options)? });
    if request.defined_by_exact && !request.exact {
        answer["exact evaluator"] = json!(evaluator(request, &options.numerics(Numerics::Exact))?);
    }
    Ok(answer)
}

fn evaluator(request: &Request, options: &Options) -> Result<Vec<Run>> {
    let module = stages::import(&request.model, options)?.module;
    let mut session = evaluate::Session::new(&module.functions[0]);
    let given = |input: &Tensor| -> Result<_> {
        let ty = Type::from_code(input.dtype).ok_or("no such type")?;
        Ok(evaluate::Tensor { ty, shape: input.shape.clone(), data: input.data.clone().into() })
    };
    let kept =
        |output: evaluate::Tensor| Tensor { dtype: output.ty.code(), shape: output.shape, data: output.data.into() };
    let run = |inputs: &Run| {
        Ok(session.run(&inputs.iter().map(given).collect::<Result<Vec<_>>>()?)?.into_iter().map(kept).collect())
    };
    request.runs.iter().map(run).collect()
}

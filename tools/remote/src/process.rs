//! One session in a child process, and the functions of `modelc.h` in terms of it.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::Duration;

use modelc_runtime::{Entry, Tensor, abi};
use serde_json::Value;

use crate::server::Server;

const BAD_ARGUMENT: i32 = 1;
const UNSUPPORTED: i32 = 4;

/// Stands for an entry's number in a request to reset.
const RESET: u32 = u32::MAX;

pub struct Failure {
    status: i32,
    pub message: String,
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Failure {
            status: UNSUPPORTED,
            message: format!("the process that runs the library stopped answering: {error}"),
        }
    }
}

type Result<T> = std::result::Result<T, Failure>;

/// A tensor's type by its number, its extents and its bytes.
type Input<'a> = (i32, Vec<i64>, &'a [u8]);

pub struct Process {
    child: Child,
    answers: BufReader<ChildStdout>,
    /// The last run's extents and elements, which are lent to the caller. Words align every type.
    outputs: Vec<(Vec<i64>, Vec<u64>, usize)>,
    error: String,
}

impl Process {
    /// Also gives its first answer.
    pub fn start(server: &Server, threads: u32, seed: u64) -> Result<(Process, Value)> {
        let (mut command, remedy) = server.command();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(|error| {
            let program = command.get_program().display();
            Failure { status: UNSUPPORTED, message: format!("cannot start {program} for a library: {error}; {remedy}") }
        })?;
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        let mut process = Process { child, answers, outputs: Vec::new(), error: String::new() };
        process.send(&[threads, seed as u32, (seed >> 32) as u32], &[])?;
        let answer = process.answer()?;
        Ok((process, answer))
    }

    fn send(&mut self, words: &[u32], bytes: &[u8]) -> io::Result<()> {
        let stream = self.child.stdin.as_mut().expect("it is piped");
        stream.write_all(&Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())))?;
        stream.write_all(bytes)
    }

    fn answer(&mut self) -> Result<Value> {
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        let answer: Value = serde_json::from_str(&line).map_err(io::Error::from)?;
        match (answer["status"].as_i64(), answer["message"].as_str()) {
            (Some(status), Some(message)) => Err(Failure { status: status as i32, message: message.into() }),
            _ => Ok(answer),
        }
    }

    /// The request has the entry, and the least runs and milliseconds to measure.
    fn ask(&mut self, request: [u32; 3], inputs: &[Input]) -> Result<Value> {
        self.send(&[&request[..], &[inputs.len() as u32]].concat(), &[])?;
        for (dtype, dims, bytes) in inputs {
            let extents = dims.iter().flat_map(|&extent| [extent as u32, (extent >> 32) as u32]);
            self.send(
                &Vec::from_iter([*dtype as u32, dims.len() as u32, bytes.len() as u32].into_iter().chain(extents)),
                bytes,
            )?;
        }
        let answer = self.answer()?;
        self.outputs.clear();
        for output in answer["outputs"].as_array().into_iter().flatten() {
            let mut bytes = vec![0; output["bytes"].as_u64().unwrap_or_default() as usize];
            self.answers.read_exact(&mut bytes)?;
            let word = |part: &[u8]| part.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
            let dims = output["dims"].as_array().into_iter().flatten().filter_map(Value::as_i64).collect();
            self.outputs.push((dims, bytes.chunks(8).map(word).collect(), bytes.len()));
        }
        Ok(answer)
    }

    pub fn measure(&mut self, inputs: &[Tensor], length: Duration, runs: usize) -> Result<Value> {
        let extents = |tensor: &Tensor| tensor.shape().iter().map(|&extent| extent as i64).collect();
        let inputs = Vec::from_iter(inputs.iter().map(|it| (it.dtype().code(), extents(it), it.bytes())));
        self.ask([0, runs as u32, length.as_millis() as u32], &inputs)
    }

    fn status<T>(&mut self, result: Result<T>) -> i32 {
        result.err().map_or(0, |failure| {
            self.error = failure.message;
            failure.status
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

thread_local! {
    /// The last failure that had no session.
    static REFUSAL: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Each of its sessions is a boxed [`Process`].
pub struct Remote {
    server: Server,
    entries: Vec<Entry>,
}

impl Remote {
    pub fn new(server: Server, entries: Vec<Entry>) -> Self {
        Remote { server, entries }
    }
}

// SAFETY: lent outputs last until the session's next call, and the caller's are written within their capacity.
unsafe impl abi::Code for Remote {
    unsafe fn create(&self, options: &abi::Options, session: &mut abi::Session) -> i32 {
        match Process::start(&self.server, options.threads, options.seed) {
            Ok((process, _)) => {
                *session = Box::into_raw(Box::new(process)).cast();
                0
            }
            Err(failure) => {
                REFUSAL.set(failure.message);
                failure.status
            }
        }
    }

    unsafe fn run(
        &self,
        session: abi::Session,
        entry: u32,
        inputs: &[abi::Tensor],
        outputs: &mut [abi::Tensor],
    ) -> i32 {
        // SAFETY: the session is one of `create`'s, and each input has the arrays that it states.
        let (process, inputs) = unsafe {
            let input = |it: &abi::Tensor| {
                (it.dtype, abi::array(it.dims, it.rank as usize).into(), abi::array(it.data, it.bytes))
            };
            (&mut *session.cast::<Process>(), Vec::from_iter(inputs.iter().map(input)))
        };
        let result = process.ask([entry, 0, 0], &inputs).and_then(|_| {
            let ports = &self.entries[entry as usize].outputs;
            for ((output, (dims, words, bytes)), port) in outputs.iter_mut().zip(&process.outputs).zip(ports) {
                (output.dims, output.rank, output.dtype) = (dims.as_ptr(), dims.len() as i32, port.dtype.code());
                if output.data.is_null() {
                    (output.data, output.bytes) = (words.as_ptr().cast(), *bytes);
                } else if output.bytes < *bytes {
                    return Err(Failure {
                        status: BAD_ARGUMENT,
                        message: format!("output {:?} needs {bytes} bytes", port.name),
                    });
                } else {
                    // SAFETY: the caller's buffer has room, and the words have as many bytes.
                    unsafe { output.data.cast_mut().copy_from(words.as_ptr().cast(), *bytes) };
                }
            }
            Ok(())
        });
        process.status(result)
    }

    unsafe fn reset(&self, session: abi::Session) -> i32 {
        // SAFETY: the session is one of `create`'s.
        let process = unsafe { &mut *session.cast::<Process>() };
        let result = process.ask([RESET, 0, 0], &[]);
        process.status(result)
    }

    unsafe fn error(&self, session: abi::Session) -> String {
        // SAFETY: the session is null or one of `create`'s.
        unsafe { session.cast::<Process>().as_ref() }.map_or_else(|| REFUSAL.take(), |process| process.error.clone())
    }

    unsafe fn destroy(&self, session: abi::Session) {
        // SAFETY: the session is null or one of `create`'s, and is not used again.
        drop((!session.is_null()).then(|| unsafe { Box::from_raw(session.cast::<Process>()) }));
    }
}

//! Ports by name, whose element types are checked once and then known to the Rust compiler.

use std::fmt;
use std::marker::PhantomData;

use ndarray::{ArrayView, ArrayViewD, AsArray, Dimension};

use crate::{Element, Entry, Error, Library, Port, Result, Tensor};

/// An input of elements `T`, found by name.
///
/// ```
/// use modelc_runtime::{Options, ndarray::array};
/// # let (_folder, path) = include!("../tests/support/relu.rs");
/// # let library = unsafe { modelc_runtime::Library::load(path) }?;
///
/// let (x, y) = (library.input::<f32>("x")?, library.output::<f32>("y")?);
/// let mut session = library.session(&Options::default())?;
/// let outputs = session.call([x.with(&array![[-1.0, 2.0, -3.0]])])?;
/// assert_eq!(outputs.get(&y)?, array![[0.0, 2.0, 0.0]].into_dyn());
///
/// assert_eq!(library.input::<u8>("x").unwrap_err().to_string(), r#"input "x" holds f32, not u8"#);
/// assert_eq!(library.input::<f32>("z").unwrap_err().to_string(), r#"there is no input "z", only ["x"]"#);
/// # Ok::<(), modelc_runtime::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Input<T>(String, PhantomData<fn(T)>);

/// An output of elements `T`, found by name. See [`Input`].
#[derive(Clone, Debug)]
pub struct Output<T>(String, PhantomData<fn() -> T>);

/// An [`Input`] with its value for one call.
#[derive(Clone, Debug)]
pub struct Argument<'a>(&'a str, Tensor<'a>);

/// The outputs of a call. They lie in the session's memory, which its next call uses again.
pub struct Outputs<'a> {
    library: Library,
    entry: usize,
    tensors: Vec<Tensor<'a>>,
}

fn position(ports: &[Port], role: &str, name: &str) -> Result<usize> {
    ports.iter().position(|port| port.name == name).ok_or_else(|| {
        let names: Vec<_> = ports.iter().map(|port| &port.name).collect();
        Error::bad_argument(format!("there is no {role} {name:?}, only {names:?}"))
    })
}

fn check<T: Element>(ports: &[Port], role: &str, name: &str) -> Result<()> {
    match ports[position(ports, role, name)?].dtype {
        dtype if dtype == T::DATA_TYPE => Ok(()),
        dtype => Err(Error::bad_argument(format!("{role} {name:?} holds {dtype}, not {}", T::DATA_TYPE))),
    }
}

impl Entry {
    /// The input of this name, if its elements are `T`.
    pub fn input<T: Element>(&self, name: &str) -> Result<Input<T>> {
        check::<T>(&self.inputs, "input", name).map(|()| Input(name.into(), PhantomData))
    }

    /// The output of this name, if its elements are `T`.
    pub fn output<T: Element>(&self, name: &str) -> Result<Output<T>> {
        check::<T>(&self.outputs, "output", name).map(|()| Output(name.into(), PhantomData))
    }
}

impl<T: Element> Input<T> {
    /// Gives the input an array, a view or a slice. It is copied only if it is not dense and row-major.
    pub fn with<'a, D: Dimension>(&'a self, value: impl AsArray<'a, T, D>) -> Argument<'a> {
        Argument(&self.0, value.into().into())
    }
}

/// The arguments' values in the order of the entry's inputs, each of which must have one.
pub(crate) fn in_order<'a>(
    entry: &Entry,
    arguments: impl IntoIterator<Item = Argument<'a>>,
) -> Result<Vec<Tensor<'a>>> {
    let mut values = vec![None; entry.inputs.len()];
    for Argument(name, value) in arguments {
        if values[position(&entry.inputs, "input", name)?].replace(value).is_some() {
            return Err(Error::bad_argument(format!("input {name:?} is given twice")));
        }
    }
    let missing = |port: &Port| Error::bad_argument(format!("input {:?} is not given", port.name));
    values.into_iter().zip(&entry.inputs).map(|(value, port)| value.ok_or_else(|| missing(port))).collect()
}

impl<'a> Outputs<'a> {
    pub(crate) fn new(library: Library, entry: usize, tensors: Vec<Tensor<'a>>) -> Self {
        Self { library, entry, tensors }
    }

    /// The output's elements, without a copy. It fails if the port is another entry's.
    pub fn get<T: Element>(&self, output: &Output<T>) -> Result<ArrayViewD<'a, T>> {
        self.at(position(&self.library.entries()[self.entry].outputs, "output", &output.0)?)
    }

    #[doc(hidden)]
    pub fn at<T: Element, D: Dimension>(&self, position: usize) -> Result<ArrayView<'a, T, D>> {
        let view = self.tensors[position].lasting_view().expect("a session lends its outputs")?;
        view.into_dimensionality().map_err(|error| Error::bad_argument(error.to_string()))
    }
}

impl fmt::Debug for Outputs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.tensors).finish()
    }
}

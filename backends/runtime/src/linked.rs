//! Models that are linked into the program, as `modelc_compiler::embed` leaves them.

/// Declares the module of a model that `modelc_compiler::embed` compiled under the same name in `build.rs`.
///
/// | Item | What it is |
/// |---|---|
/// | `Model::new(&options)`, `Model::beside(&session, &options)` | A session, with its own workers or another's |
/// | `Model::run(Inputs) -> Outputs` | The main entry. A further entry `decode` is `run_decode(DecodeInputs)` |
/// | `Inputs`, `Outputs` | An `ndarray` view for each port, of its type and rank, under its name in snake case |
/// | `Model::session()`, `library()` | The [`Session`](crate::Session) and the [`Library`](crate::Library) beneath |
///
/// A port whose name leaves no identifier is `input_N` or `output_N`, by its position.
///
/// ```text
/// modelc_runtime::include_model!(mod selfie);
///
/// let mut model = selfie::Model::new(&Options::default())?;
/// let mask = model.run(selfie::Inputs { input_1: picture.view() })?.activation_10;
/// ```
#[macro_export]
macro_rules! include_model {
    ($visibility:vis mod $name:ident) => {
        /// A model that is compiled into this crate.
        #[allow(dead_code, unused_variables, rustdoc::all)]
        $visibility mod $name {
            include!(concat!(env!("OUT_DIR"), "/", stringify!($name), ".rs"));
        }
    };
}

/// The part of a wrapper that is the same for every model.
#[doc(hidden)]
#[macro_export]
macro_rules! linked_model {
    ($archive:literal, $prefix:literal) => {
        /// The model's code, weights and ports.
        pub fn library() -> $crate::Result<$crate::Library> {
            use ::std::ffi::c_char;

            use $crate::abi::{Functions, Model, Options, Session, Tensor};

            #[link(name = $archive, kind = "static")]
            unsafe extern "C" {
                #[link_name = concat!($prefix, "_describe")]
                fn describe() -> *const Model;
                #[link_name = concat!($prefix, "_create")]
                fn create(options: *const Options, session: *mut Session) -> i32;
                #[link_name = concat!($prefix, "_run")]
                fn run(session: Session, entry: u32, inputs: *const Tensor, outputs: *mut Tensor) -> i32;
                #[link_name = concat!($prefix, "_reset")]
                fn reset(session: Session) -> i32;
                #[link_name = concat!($prefix, "_error")]
                fn error(session: Session) -> *const c_char;
                #[link_name = concat!($prefix, "_destroy")]
                fn destroy(session: Session);
            }
            // SAFETY: modelc wrote the archive, and it is part of the program.
            unsafe { $crate::Library::linked(Functions { describe, create, run, reset, error, destroy }) }
        }

        /// A session of the model.
        #[derive(Debug)]
        pub struct Model($crate::Session);

        impl Model {
            /// Checks the processor, reserves memory and starts the workers.
            pub fn new(options: &$crate::Options) -> $crate::Result<Self> {
                library()?.session(options).map(Self)
            }

            /// As `new`, on the workers of another session.
            pub fn beside(other: &$crate::Session, options: &$crate::Options) -> $crate::Result<Self> {
                other.beside(&library()?, options).map(Self)
            }

            /// The session beneath, to reset it or to share its workers.
            pub fn session(&mut self) -> &mut $crate::Session {
                &mut self.0
            }
        }
    };
}

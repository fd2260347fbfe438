//! The element types of `modelc.h`, and the Rust types that hold them.

use std::fmt;

use half::{bf16, f16};

/// A Rust type that a tensor's elements can have. It cannot be implemented outside this crate.
pub trait Element: sealed::Plain {
    /// What a library calls this type.
    const DATA_TYPE: DataType;
}

mod sealed {
    pub trait Plain: bytemuck::NoUninit + bytemuck::CheckedBitPattern {}
}

macro_rules! data_types {
    ($($variant:ident = $code:literal: $rust:ident,)*) => {
        /// The type of a tensor's elements. It displays as the Rust type's name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DataType {
            $(#[doc = concat!("[`", stringify!($rust), "`]")] $variant = $code,)*
        }

        impl DataType {
            /// The type that has this number in `modelc.h` and in ONNX.
            pub fn from_code(code: i32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The type's number in `modelc.h` and in ONNX.
            pub fn code(self) -> i32 {
                self as i32
            }

            /// The size of one element.
            pub fn bytes(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$rust>(),)*
                }
            }
        }

        impl fmt::Display for DataType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => stringify!($rust),)*
                })
            }
        }

        $(
            impl sealed::Plain for $rust {}

            impl Element for $rust {
                const DATA_TYPE: DataType = DataType::$variant;
            }
        )*
    };
}

data_types! {
    F32 = 1: f32,
    U8 = 2: u8,
    I8 = 3: i8,
    U16 = 4: u16,
    I16 = 5: i16,
    I32 = 6: i32,
    I64 = 7: i64,
    Bool = 9: bool,
    F16 = 10: f16,
    F64 = 11: f64,
    U32 = 12: u32,
    U64 = 13: u64,
    Bf16 = 16: bf16,
}

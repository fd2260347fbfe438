//! The part of TFLite's flatbuffer schema that the importer reads. Every field that has an accessor is verified.

use flatbuffers::{Follow, ForwardsUOffset, InvalidFlatbuffer, Table, Vector, Verifiable, Verifier, VerifierOptions};

type Offset<T> = ForwardsUOffset<T>;
type List<'a, T> = Offset<Vector<'a, T>>;
type Tables<'a, T> = List<'a, Offset<T>>;
/// Strings are read as bytes, since writers do not all keep to UTF-8.
type Text<'a> = List<'a, u8>;
type Verdict = Result<(), InvalidFlatbuffer>;

/// Where the vtable holds the field with this number.
const fn slot(field: u16) -> u16 {
    4 + 2 * field
}

/// Declares tables as `number name: type = default`. An absent table reads as one whose fields are all absent.
macro_rules! tables {
    ($($table:ident $(and $more:ident)? { $($number:literal $field:ident: $ty:ty $(= $default:expr)?),* $(,)? })*) => {$(
        #[derive(Clone, Copy, Default)]
        pub struct $table<'a>(Option<Table<'a>>);

        impl<'a> $table<'a> {$(
            pub fn $field(self) -> <$ty as Follow<'a>>::Inner {
                // SAFETY: tables are only reached from `Model::verified`, which checks this field as this type.
                let value = self.0.and_then(|table| unsafe { table.get::<$ty>(slot($number), None) });
                value$(.or(Some($default)))?.unwrap_or_default()
            }
        )*}

        impl<'a> Follow<'a> for $table<'a> {
            type Inner = Self;

            unsafe fn follow(bytes: &'a [u8], place: usize) -> Self {
                // SAFETY: the caller promises a table at `place`.
                Self(Some(unsafe { Table::new(bytes, place) }))
            }
        }

        #[allow(clippy::extra_unused_lifetimes, clippy::needless_lifetimes, reason = "some fields' types name it")]
        impl<'a> Verifiable for $table<'a> {
            fn run_verifier(verifier: &mut Verifier, place: usize) -> Verdict {
                let table = verifier.visit_table(place)?;
                $(let table = table.visit_field::<$ty>(stringify!($field), slot($number), false)?;)*
                $(let table = table.visit_union::<u8, _>("options_type", slot(3), "options", slot(4), false, $more)?;)?
                table.finish();
                Ok(())
            }
        }
    )*};
}

tables! {
    Model {
        0 version: u32,
        1 operator_codes: Tables<'a, OperatorCode<'a>>,
        2 subgraphs: Tables<'a, SubGraph<'a>>,
        4 buffers: Tables<'a, Buffer<'a>>,
        7 signatures: Tables<'a, Signature<'a>>,
    }
    OperatorCode { 0 deprecated_builtin_code: i8, 1 custom_code: Text<'a>, 3 builtin_code: i32 }
    SubGraph {
        0 tensors: Tables<'a, Tensor<'a>>,
        1 inputs: List<'a, i32>,
        2 outputs: List<'a, i32>,
        3 operators: Tables<'a, Operator<'a>>,
    }
    Tensor {
        0 shape: List<'a, i32>,
        1 ty: i8,
        2 buffer: u32,
        3 name: Text<'a>,
        4 quantization: Offset<Quantization<'a>>,
        5 is_variable: bool,
        6 sparsity: Offset<Sparsity<'a>>,
        7 shape_signature: List<'a, i32>,
        10 external_buffer: u32,
    }
    Quantization { 2 scale: List<'a, f32>, 4 details_type: u8 }
    Sparsity { 0 traversal_order: List<'a, i32> }
    Buffer { 0 data: List<'a, u8>, 1 offset: u64, 2 size: u64 }
    Operator and verify_options {
        0 opcode_index: u32,
        1 inputs: List<'a, i32>,
        2 outputs: List<'a, i32>,
        3 options_type: u8,
        5 custom_options: List<'a, u8>,
        9 large_custom_options_offset: u64,
        10 large_custom_options_size: u64,
    }
    Signature {
        0 inputs: Tables<'a, TensorMap<'a>>,
        1 outputs: Tables<'a, TensorMap<'a>>,
        2 key: Text<'a>,
        4 subgraph_index: u32,
    }
    TensorMap { 0 name: Text<'a>, 1 tensor_index: u32 }
}

impl<'a> Model<'a> {
    pub fn verified(bytes: &'a [u8]) -> Result<Self, InvalidFlatbuffer> {
        // Tables may be shared, so a model can seem larger than its file, but not without limit.
        let max_apparent_size = bytes.len().saturating_mul(16).max(1 << 20);
        let options = VerifierOptions { max_tables: 1 << 24, max_apparent_size, ..VerifierOptions::default() };
        flatbuffers::root_with_opts::<Model>(&options, bytes)
    }
}

/// Declares the members of the `BuiltinOptions` union as `tag accessor: Table { fields }`. As in LiteRT, an operator
/// whose options are another member's has the defaults.
macro_rules! options {
    ($($tag:literal $accessor:ident: $table:ident $fields:tt)*) => {
        tables! { $($table $fields)* }

        fn verify_options(tag: u8, verifier: &mut Verifier, place: usize) -> Verdict {
            match tag {
                $($tag => verifier.verify_union_variant::<Offset<$table>>(stringify!($table), place),)*
                _ => Ok(()),
            }
        }

        impl<'a> Operator<'a> {$(
            pub fn $accessor(self) -> $table<'a> {
                let operator = self.0.filter(|_| self.options_type() == $tag);
                // SAFETY: `verify_options` checks the options as the table that their tag names.
                operator.and_then(|table| unsafe { table.get::<Offset<$table>>(slot(4), None) }).unwrap_or_default()
            }
        )*}
    };
}

options! {
    1 conv: Conv2D {
        0 padding: i8, 1 stride_w: i32, 2 stride_h: i32, 3 activation: i8, 4 dilation_w: i32 = 1, 5 dilation_h: i32 = 1,
    }
    2 depthwise: DepthwiseConv2D {
        0 padding: i8, 1 stride_w: i32, 2 stride_h: i32, 4 activation: i8, 5 dilation_w: i32 = 1, 6 dilation_h: i32 = 1,
    }
    5 pool: Pool2D { 0 padding: i8, 1 stride_w: i32, 2 stride_h: i32, 3 width: i32, 4 height: i32, 5 activation: i8 }
    8 fully_connected: FullyConnected { 0 activation: i8, 1 weights_format: i8, 2 keep_num_dims: bool }
    9 softmax: Softmax { 0 beta: f32 }
    10 concatenation: Concatenation { 0 axis: i32, 1 activation: i8 }
    11 add: Add { 0 activation: i8 }
    12 l2_norm: L2Norm { 0 activation: i8 }
    17 reshape: Reshape { 0 new_shape: List<'a, i32> }
    15 resize_bilinear: ResizeBilinear { 2 align_corners: bool, 3 half_pixel_centers: bool }
    19 space_to_depth: SpaceToDepth { 0 block_size: i32 }
    21 mul: Mul { 0 activation: i8 }
    23 gather: Gather { 0 axis: i32, 1 batch_dims: i32 }
    27 reducer: Reducer { 0 keep_dims: bool }
    28 sub: Sub { 0 activation: i8 }
    29 div: Div { 0 activation: i8 }
    30 squeeze: Squeeze { 0 dims: List<'a, i32> }
    32 strided_slice: StridedSlice {
        0 begin_mask: i32, 1 end_mask: i32, 2 ellipsis_mask: i32, 3 new_axis_mask: i32, 4 shrink_axis_mask: i32,
        5 offset: bool,
    }
    49 transpose_conv: TransposeConv { 0 padding: i8, 1 stride_w: i32, 2 stride_h: i32, 3 activation: i8 }
    59 pack: Pack { 1 axis: i32 }
    64 unpack: Unpack { 1 axis: i32 }
    74 resize_nearest: ResizeNearestNeighbor { 0 align_corners: bool, 1 half_pixel_centers: bool }
    75 leaky_relu: LeakyRelu { 0 alpha: f32 }
    77 mirror_pad: MirrorPad { 0 mode: i8 }
    94 depth_to_space: DepthToSpace { 0 block_size: i32 }
    101 batch_mat_mul: BatchMatMul { 0 adj_x: bool, 1 adj_y: bool }
    116 gelu: Gelu { 0 approximate: bool }
}

//! The part of TFLite's flatbuffer schema that the importer reads. Every field that has an accessor is verified.
//!
//! A table that belongs to an operator or a tensor accounts for each of its fields. One with an accessor is used, or
//! the compiler reports it as dead code. One after `ignoring` has no effect. Any other is [`Unknown`], and is refused.

use std::marker::PhantomData;

use flatbuffers::{Follow, ForwardsUOffset, InvalidFlatbuffer, Table, Vector, Verifiable, Verifier, VerifierOptions};

type Offset<T> = ForwardsUOffset<T>;
type List<'a, T> = Offset<Numbers<'a, T>>;
type Tables<'a, T> = Offset<Vector<'a, Offset<T>>>;
/// Strings are read as bytes, since writers do not all keep to UTF-8.
type Text<'a> = List<'a, u8>;
type Verdict = Result<(), InvalidFlatbuffer>;

/// A vector of which only the length need be aligned, as LiteRT has it. Writers leave an empty one of 8-byte numbers
/// so.
pub struct Numbers<'a, T>(PhantomData<Vector<'a, T>>);

impl<'a, T: Follow<'a> + 'a> Follow<'a> for Numbers<'a, T> {
    type Inner = Vector<'a, T>;

    unsafe fn follow(bytes: &'a [u8], place: usize) -> Self::Inner {
        // SAFETY: the caller promises a vector at `place`, and its items are read byte by byte.
        unsafe { Vector::follow(bytes, place) }
    }
}

impl<T> Verifiable for Numbers<'_, T> {
    fn run_verifier(verifier: &mut Verifier, place: usize) -> Verdict {
        let length = verifier.get_uoffset(place)? as usize;
        verifier.range_in_buffer(place + size_of::<u32>(), length.saturating_mul(size_of::<T>()))
    }
}

/// A field that a table holds, and that is not accounted for here.
pub struct Unknown {
    pub table: &'static str,
    pub field: usize,
}

/// Where the vtable holds the field with this number.
const fn slot(field: u16) -> u16 {
    4 + 2 * field
}

fn first_unknown(own: Table, table: &'static str, known: &[usize]) -> Option<Unknown> {
    // A vtable starts with two sizes, which a damaged one may leave no room for.
    let (fields, count) = (own.vtable(), own.vtable().num_bytes().saturating_sub(4) / 2);
    (0..count)
        .find(|field| !known.contains(field) && fields.get_field(*field) != 0)
        .map(|field| Unknown { table, field })
}

/// Declares tables as `number name: type = default`. An absent table reads as one whose fields are all absent.
/// `and verifier at number` adds a union, whose tag is that field and whose member is the next.
macro_rules! tables {
    ($(
        $table:ident $(and $union:ident at $tag:literal)*
        { $($number:literal $field:ident: $ty:ty $(= $default:expr)?),* $(,)? }
        $(, ignoring [$($ignored:literal $name:ident),*])?
    )*) => {$(
        #[derive(Clone, Copy, Default)]
        pub struct $table<'a>(Option<Table<'a>>);

        impl<'a> $table<'a> {$(
            pub fn $field(self) -> <$ty as Follow<'a>>::Inner {
                // SAFETY: tables are only reached from `Model::verified`, which checks this field as this type.
                let value = self.0.and_then(|table| unsafe { table.get::<$ty>(slot($number), None) });
                value$(.or(Some($default)))?.unwrap_or_default()
            }
        )*}

        impl $table<'_> {
            #[allow(dead_code, reason = "the tables around operators and tensors may hold anything")]
            pub fn unknown(self) -> Option<Unknown> {
                first_unknown(self.0?, stringify!($table), &[$($number,)* $($tag, $tag + 1,)* $($($ignored),*)?])
            }
        }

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
                $(let table = table.visit_union::<u8, _>("tag", slot($tag), "member", slot($tag + 1), false, $union)?;)*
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
        6 metadata: Tables<'a, metadata::NamedBuffer<'a>>,
        7 signatures: Tables<'a, Signature<'a>>,
    }
    OperatorCode { 0 deprecated_builtin_code: i8, 1 custom_code: Text<'a>, 3 builtin_code: i32 }, ignoring [2 version]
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
    }, ignoring [8 has_rank, 9 variant_tensors]
    Quantization and verify_details at 4 {
        2 scale: List<'a, f32>, 3 zero_point: List<'a, i64>, 4 details_type: u8, 6 quantized_dimension: i32,
    }, ignoring [0 min, 1 max]
    Sparsity { 0 traversal_order: List<'a, i32>, 1 block_map: List<'a, i32>, 2 levels: Tables<'a, Level<'a>> }
    Level and verify_segments at 2 and verify_indices at 4 { 0 format: i8, 1 dense_size: i32 }
    Buffer { 0 data: List<'a, u8>, 1 offset: u64, 2 size: u64 }
    Operator and verify_options at 3 and verify_options_2 at 11 {
        0 opcode_index: u32,
        1 inputs: List<'a, i32>,
        2 outputs: List<'a, i32>,
        5 custom_options: List<'a, u8>,
        8 intermediates: List<'a, i32>,
        9 large_custom_options_offset: u64,
        10 large_custom_options_size: u64,
    }, ignoring [6 custom_options_format, 7 mutating_variable_inputs, 13 debug_metadata_index]
    Signature {
        0 inputs: Tables<'a, TensorMap<'a>>,
        1 outputs: Tables<'a, TensorMap<'a>>,
        2 key: Text<'a>,
        4 subgraph_index: u32,
    }
    TensorMap { 0 name: Text<'a>, 1 tensor_index: u32 }
    Options {}
}

/// Where in the file the table holds the field with this number.
fn field_offset(table: Table, field: u16) -> Option<usize> {
    let offset = table.vtable().get(slot(field));
    (offset != 0).then(|| table.loc() + usize::from(offset))
}

impl Tensor<'_> {
    pub fn shape_offset(self) -> Option<usize> {
        field_offset(self.0?, 0)
    }
}

impl SubGraph<'_> {
    pub fn outputs_offset(self) -> Option<usize> {
        field_offset(self.0?, 2)
    }
}

impl<'a> Model<'a> {
    pub fn verified(bytes: &'a [u8]) -> Result<Self, InvalidFlatbuffer> {
        // Tables may be shared, so a model can seem larger than its file, but not without limit.
        let max_apparent_size = bytes.len().saturating_mul(16).max(1 << 20);
        let options = VerifierOptions { max_tables: 1 << 24, max_apparent_size, ..VerifierOptions::default() };
        flatbuffers::root_with_opts::<Model>(&options, bytes)
    }
}

/// Declares the members of a union of `$owner`, whose tag is field `$field`, as `tag accessor: Table { fields }`. As in
/// LiteRT, an operator whose options are another member's has the defaults. A member that is not listed has no fields.
/// One without an accessor has none that matter.
macro_rules! members {
    (
        $owner:ident, $verify:ident and $unknown:ident at $field:literal;
        $($tag:literal $($accessor:ident)?: $table:ident $fields:tt $(, ignoring $ignored:tt)?)*
    ) => {
        tables! { $($table $fields $(, ignoring $ignored)?)* }

        fn $verify(tag: u8, verifier: &mut Verifier, place: usize) -> Verdict {
            match tag {
                $($tag => verifier.verify_union_variant::<Offset<$table>>(stringify!($table), place),)*
                0 => Ok(()),
                _ => verifier.verify_union_variant::<Offset<Options>>("Options", place),
            }
        }

        impl $owner<'_> {
            pub fn $unknown(self) -> Option<Unknown> {
                // SAFETY: the verifier checks the tag as a byte, and the member as a table unless the tag is 0.
                let (tag, member) = unsafe {
                    let tag = self.0?.get::<u8>(slot($field), None).filter(|tag| *tag != 0)?;
                    (tag, self.0?.get::<Offset<Options>>(slot($field + 1), None)?)
                };
                match tag {
                    $($tag => $table(member.0).unknown(),)*
                    _ => member.unknown(),
                }
            }
        }

        impl<'a> $owner<'a> {$($(
            pub fn $accessor(self) -> $table<'a> {
                // SAFETY: the verifier checks the tag as a byte, and the member as the table that the tag names.
                let member = |table: Table<'a>| unsafe {
                    table.get::<u8>(slot($field), None).filter(|tag| *tag == $tag)?;
                    table.get::<Offset<$table>>(slot($field + 1), None)
                };
                self.0.and_then(member).unwrap_or_default()
            }
        )?)*}
    };
}

members! {
    Quantization, verify_details and unknown_details at 4;
    1: CustomQuantization {}, ignoring [0 custom]
    2 blocks: Blocks { 0 scales: i32, 1 zero_points: i32, 2 size: i32, 3 shape: List<'a, i32> }
}

members! {
    Level, verify_segments and unknown_segments at 2;
    1 segments_i32: SegmentsI32 { 0 values: List<'a, i32> }
    2 segments_u16: SegmentsU16 { 0 values: List<'a, u16> }
    3 segments_u8: SegmentsU8 { 0 values: List<'a, u8> }
}

members! {
    Level, verify_indices and unknown_indices at 4;
    1 indices_i32: IndicesI32 { 0 values: List<'a, i32> }
    2 indices_u16: IndicesU16 { 0 values: List<'a, u16> }
    3 indices_u8: IndicesU8 { 0 values: List<'a, u8> }
}

members! {
    Operator, verify_options and unknown_options at 3;
    1 conv: Conv2D {
        0 padding: i8, 1 stride_w: i32, 2 stride_h: i32, 3 activation: i8, 4 dilation_w: i32 = 1, 5 dilation_h: i32 = 1,
        6 bias_type: i8,
    }
    2 depthwise: DepthwiseConv2D {
        0 padding: i8, 1 stride_w: i32, 2 stride_h: i32, 4 activation: i8, 5 dilation_w: i32 = 1, 6 dilation_h: i32 = 1,
    }, ignoring [3 depth_multiplier]
    4 lsh_projection: LshProjection { 0 kind: i8 }
    5 pool: Pool2D { 0 padding: i8, 1 stride_w: i32, 2 stride_h: i32, 3 width: i32, 4 height: i32, 5 activation: i8 }
    6 svdf: Svdf { 0 rank: i32, 1 activation: i8, 2 asymmetric: bool }
    7 rnn: Rnn { 0 activation: i8, 1 asymmetric: bool }
    8 fully_connected: FullyConnected {
        0 activation: i8, 1 weights_format: i8, 2 keep_num_dims: bool, 3 asymmetric: bool, 4 bias_type: i8,
        5 quant_spec: List<'a, u8>,
    }
    9 softmax: Softmax { 0 beta: f32 }
    10 concatenation: Concatenation { 0 axis: i32, 1 activation: i8 }
    11 add: Add { 0 activation: i8, 1 pot_scale_int16: bool = true }
    12 l2_norm: L2Norm { 0 activation: i8 }
    13 local_response: LocalResponseNormalization { 0 radius: i32, 1 bias: f32, 2 alpha: f32, 3 beta: f32 }
    14 lstm: Lstm { 0 activation: i8, 1 cell_clip: f32, 2 proj_clip: f32, 3 kernel_type: i8, 4 asymmetric: bool }
    15 resize_bilinear: ResizeBilinear { 2 align_corners: bool, 3 half_pixel_centers: bool },
        ignoring [0 new_height, 1 new_width]
    17 reshape: Reshape { 0 new_shape: List<'a, i32> }
    19 space_to_depth: SpaceToDepth { 0 block_size: i32 }
    20 embedding_lookup_sparse: EmbeddingLookupSparse { 0 combiner: i8 }
    21 mul: Mul { 0 activation: i8 }
    23 gather: Gather { 0 axis: i32, 1 batch_dims: i32 }
    27 reducer: Reducer { 0 keep_dims: bool }
    28 sub: Sub { 0 activation: i8, 1 pot_scale_int16: bool = true }
    29 div: Div { 0 activation: i8 }
    30 squeeze: Squeeze { 0 dims: List<'a, i32> }
    31 sequence_rnn: SequenceRnn { 0 time_major: bool, 1 activation: i8, 2 asymmetric: bool }
    32 strided_slice: StridedSlice {
        0 begin_mask: i32, 1 end_mask: i32, 2 ellipsis_mask: i32, 3 new_axis_mask: i32, 4 shrink_axis_mask: i32,
        5 offset: bool,
    }
    35: Split {}, ignoring [0 num_splits]
    37: Cast {}, ignoring [0 in_data_type, 1 out_data_type]
    40 arg_max: ArgMax { 0 output_type: i8 }
    49 transpose_conv: TransposeConv {
        0 padding: i8, 1 stride_w: i32, 2 stride_h: i32, 3 activation: i8, 4 bias_type: i8,
    }
    50: SparseToDense {}, ignoring [0 validate_indices]
    55 shape: Shape { 0 out_type: i8 }
    57 arg_min: ArgMin { 0 output_type: i8 }
    58 fake_quant: FakeQuant { 0 min: f32, 1 max: f32, 2 bits: i32, 3 narrow_range: bool }
    59 pack: Pack { 1 axis: i32 }, ignoring [0 values_count]
    61 one_hot: OneHot { 0 axis: i32 }
    64 unpack: Unpack { 1 axis: i32 }, ignoring [0 num]
    69 bidirectional_lstm: BidirectionalLstm {
        0 activation: i8, 1 cell_clip: f32, 2 proj_clip: f32, 3 merge_outputs: bool, 4 time_major: bool = true,
        5 asymmetric: bool,
    }
    70 bidirectional_rnn: BidirectionalRnn {
        0 time_major: bool, 1 activation: i8, 2 merge_outputs: bool, 3 asymmetric: bool,
    }
    71 sequence_lstm: SequenceLstm {
        0 activation: i8, 1 cell_clip: f32, 2 proj_clip: f32, 3 time_major: bool, 4 asymmetric: bool,
    }, ignoring [5 diagonal_recurrent_tensors]
    74 resize_nearest: ResizeNearestNeighbor { 0 align_corners: bool, 1 half_pixel_centers: bool }
    75 leaky_relu: LeakyRelu { 0 alpha: f32 }
    77 mirror_pad: MirrorPad { 0 mode: i8 }
    79: SplitV {}, ignoring [0 num_splits]
    80: Unique {}, ignoring [0 idx_out_type]
    87 reverse_sequence: ReverseSequence { 0 seq_dim: i32, 1 batch_dim: i32 }
    92 branches: If { 0 then_subgraph: i32, 1 else_subgraph: i32 }
    93 repeat: While { 0 condition: i32, 1 body: i32 }
    94 depth_to_space: DepthToSpace { 0 block_size: i32 }
    101 batch_mat_mul: BatchMatMul { 0 adj_x: bool, 1 adj_y: bool, 2 asymmetric: bool }
    102 cumsum: Cumsum { 0 exclusive: bool, 1 reverse: bool }
    103 call_once: CallOnce { 0 subgraph: i32 }
    106 conv_3d: Conv3D {
        0 padding: i8, 1 stride_d: i32, 2 stride_w: i32, 3 stride_h: i32, 4 activation: i8,
        5 dilation_d: i32 = 1, 6 dilation_w: i32 = 1, 7 dilation_h: i32 = 1,
    }
    111 var_handle: VarHandle { 0 container: Text<'a>, 1 shared_name: Text<'a> }
    114 random: Random { 0 seed: i64, 1 seed2: i64 }
    115 bucketize: Bucketize { 0 boundaries: List<'a, f32> }
    116 gelu: Gelu { 0 approximate: bool }
}

impl Add<'_> {
    /// The schema's default holds only where there are options at all.
    pub fn by_shifts(self) -> bool {
        self.0.is_some() && self.pot_scale_int16()
    }
}

impl Sub<'_> {
    pub fn by_shifts(self) -> bool {
        self.0.is_some() && self.pot_scale_int16()
    }
}

members! {
    Operator, verify_options_2 and unknown_options_2 at 11;
    7 hlo_scatter: HloScatter {
        1 update_window_dims: List<'a, i64>, 2 inserted_window_dims: List<'a, i64>, 3 operand_dims: List<'a, i64>,
        4 index_vector_dim: i64, 6 body: i32,
    }, ignoring [0 indices_are_sorted, 5 unique_indices]
    10 hlo_pad: HloPad { 0 low: List<'a, i64>, 1 high: List<'a, i64>, 2 interior: List<'a, i64> }
    13 hlo_reduce_window: HloReduceWindow {
        0 sizes: List<'a, i64>, 1 strides: List<'a, i64>, 2 base_dilations: List<'a, i64>, 3 dilations: List<'a, i64>,
        4 padding: List<'a, i64>, 5 body: i32,
    }
    16 hlo_gather: HloGather {
        0 offset_dims: List<'a, i64>, 1 collapsed_dims: List<'a, i64>, 2 start_index_map: List<'a, i64>,
        3 index_vector_dim: i64, 4 sizes: List<'a, i64>,
    }, ignoring [5 indices_are_sorted]
    19 hlo_random_bits: HloRandomBits { 0 algorithm: i8 }
    20 reduce_window: ReduceWindow { 0 function: i32 }
    21 composite: Composite { 1 decomposition: i32 },
        ignoring [0 name, 2 attributes, 3 attributes_format, 4 version]
    23 hlo_case: HloCase { 0 branches: List<'a, i32> }
}

pub mod metadata;

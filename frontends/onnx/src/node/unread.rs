//! Notes what a translation reads of its node. Whatever else the node carries is listed here as having no effect, or is
//! refused, so no attribute or input is ever ignored in silence.

use std::cell::RefCell;
use std::collections::BTreeSet;

use coco::{Error, Result};
use ops::is_listed;

use crate::file::proto;

/// The operator set whose attributes these tables cover.
const NEWEST_OPSET: i64 = 29;

/// Operators, and those of their attributes and numbered inputs that have no effect wherever a translation leaves them
/// unread.
const WITHOUT_EFFECT: &[(&str, &str)] = &[
    // Hints, and what repeats the types and shapes.
    ("Gemm", "broadcast"),
    ("GRU LSTM RNN", "output_sequence"),
    ("LinearAttention com.microsoft.LinearAttention", "chunk_size"),
    ("Optional", "type"),
    ("SequenceEmpty", "dtype"),
    ("TopK", "sorted"),
    ("com.microsoft.EmbedLayerNormalization", "mask_index_type"),
    ("com.microsoft.RotaryEmbedding", "is_packed_batching"),
    // They allow less precision than modelc keeps.
    ("Attention", "softmax_precision"),
    ("GroupNormalization Range", "stash_type"),
    ("com.microsoft.QMoE", "accuracy_level"),
    // They are for training, or for floats of 8 bits, which are refused themselves.
    ("BatchNormalization", "momentum"),
    ("Dropout", "ratio seed 1"),
    ("com.microsoft.MatMulBnb4", "training_mode"),
    ("Cast CastLike QuantizeLinear", "saturate round_mode"),
    // ONNX Runtime's kernels ignore them.
    ("com.microsoft.MoE com.microsoft.QMoE", "use_sparse_mixer"),
    ("com.microsoft.RotaryEmbedding", "scale"),
    // They count only in one mode, or with another input or output.
    ("Attention", "q_num_heads kv_num_heads right_window_size"),
    ("CausalConvWithState com.microsoft.CausalConvWithState", "activation 2"),
    ("If", "then_branch else_branch"),
    ("Loop", "body"),
    ("MaxPool", "storage_order"),
    ("Resize", "extrapolation_value keep_aspect_ratio_policy 1"),
    ("RotaryEmbedding", "num_heads"),
    ("Scan", "scan_output_axes scan_output_directions"),
    ("com.microsoft.Attention", "rotary_embedding_dim 6"),
    ("com.microsoft.GatherBlockQuantized", "bits"),
    ("com.microsoft.GroupQueryAttention", "qk_output rotary_interleaved 7 8 9 12 13"),
    ("com.microsoft.GroupQueryAttention", "qk_norm_epsilon q_norm_epsilon k_norm_epsilon"),
    ("com.microsoft.MoE com.microsoft.QMoE", "activation_alpha activation_beta swiglu_limit swiglu_fusion"),
    ("com.microsoft.QEmbedLayerNormalization", "10 15"),
    ("com.microsoft.QGemm", "8"),
    ("com.microsoft.QMoE", "fc3_expert_weight_bits"),
];

/// ONNX Runtime lets these carry any attribute, and ignores those that it does not know.
const UNCHECKED: &str = "\
    Affine Constant Crop ImageScaler LayerNormalization ParametricSoftplus Scale ScaledTanh SimplifiedLayerNormalization";

/// The positions of the attributes and the inputs that have been read.
#[derive(Default)]
pub struct Reads {
    pub attributes: RefCell<BTreeSet<usize>>,
    pub inputs: RefCell<BTreeSet<usize>>,
}

impl Reads {
    /// Refuses a node that has been translated without something that might matter.
    pub fn check(self, node: &proto::Node, opset: i64) -> Result<()> {
        let (operator, attributes, inputs) = (node.operator(), self.attributes.take(), self.inputs.take());
        let listed =
            |part: &str| WITHOUT_EFFECT.iter().any(|row| is_listed(row.0, &operator) && is_listed(row.1, part));
        // Two underscores mark a tool's own note, and `consumed_inputs` told the first runtimes what to overwrite.
        let ignored = |name: &str| {
            name.starts_with("__")
                || name == "consumed_inputs"
                || opset <= NEWEST_OPSET && is_listed(UNCHECKED, &operator)
        };
        for (n, proto::Attribute { name, .. }) in node.attribute.iter().enumerate() {
            if !(attributes.contains(&n) || listed(name) || ignored(name)) {
                return Err(Error::unsupported(format!("its attribute `{name}` is not supported")));
            }
        }
        for (n, name) in node.input.iter().enumerate() {
            if !(name.is_empty() || inputs.contains(&n) || listed(&n.to_string())) {
                return Err(Error::unsupported(format!("its input {n}, `{name}`, is not supported")));
            }
        }
        Ok(())
    }
}

//! The operators, in a folder for each family. The crate's root exports every module, as in `ops::activation`.

pub mod control;

mod gather_scatter {
    pub mod dynamic_slice;
    pub mod indexing;
    pub mod ngrams;
    pub mod scatter;
    pub mod table_lookup;
}

mod image {
    pub mod convolution;
    pub mod detection;
    pub mod dilation;
    pub mod nms;
    pub mod pooling;
    pub mod resize;
    pub mod roi;
    pub mod sampling;
    pub mod window;
}

mod linear_algebra {
    pub mod determinant;
    pub mod einsum;
    pub(crate) mod fft;
    pub mod matmul;
    pub mod spectral;
}

mod movement {
    pub mod iota;
    pub mod padding;
    pub mod pixel_shuffle;
    pub mod shape;
    pub mod slicing;
    pub mod tensor_list;
    pub mod zero_extents;
}

mod pointwise {
    pub mod activation;
    pub mod bits;
    pub mod broadcast;
    pub mod elementwise;
    pub mod special;
}

mod quantisation {
    pub mod dynamic_range;
    pub mod fake_quant;
    pub mod gguf;
    pub mod integer;
    pub mod packing;
    pub mod qdq;
    pub mod quantised;
}

mod reductions {
    pub mod argmax;
    pub mod compaction;
    pub mod loss;
    pub mod normalisation;
    pub mod reduction;
    pub mod scan;
    pub mod selection;
    pub(crate) mod sorting;
}

mod rng {
    pub mod philox;
    pub mod random;
}

mod sequence {
    pub mod attention;
    pub mod experts;
    pub mod key_masks;
    pub mod linear_attention;
    pub mod recurrent;
}

pub use self::{
    gather_scatter::*, image::*, linear_algebra::*, movement::*, pointwise::*, quantisation::*, reductions::*, rng::*,
    sequence::*,
};

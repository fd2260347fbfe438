//! The part of the schema of TFLite's metadata that is read. It is a flatbuffer of its own, in a buffer of the model.

#![allow(dead_code, reason = "metadata may hold fields that nothing reads, so none is looked for")]

use super::*;

tables! {
    NamedBuffer { 0 name: Text<'a>, 1 buffer: u32 }
    ModelMetadata {
        0 name: Text<'a>,
        1 description: Text<'a>,
        2 version: Text<'a>,
        3 subgraphs: Tables<'a, SubGraphMetadata<'a>>,
        4 author: Text<'a>,
        5 license: Text<'a>,
    }
    SubGraphMetadata { 2 inputs: Tables<'a, TensorMetadata<'a>>, 3 outputs: Tables<'a, TensorMetadata<'a>> }
    TensorMetadata {
        1 description: Text<'a>,
        3 content: Offset<Content<'a>>,
        4 process_units: Tables<'a, ProcessUnit<'a>>,
        6 files: Tables<'a, AssociatedFile<'a>>,
    }
    Content and verify_content at 0 {}
    ProcessUnit and verify_unit at 0 {}
    AssociatedFile { 0 name: Text<'a>, 2 kind: i8 }
}

members! {
    ProcessUnit, verify_unit and unknown_unit at 0;
    1 normalisation: Normalisation { 0 mean: List<'a, f32>, 1 std: List<'a, f32> }
}

members! {
    Content, verify_content and unknown_content at 0;
    4 audio: Audio { 0 sample_rate: u32 }
}

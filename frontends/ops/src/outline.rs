//! What a model's file says of itself. Reading it needs no operator to be supported.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline {
    /// `onnx` or `tflite`.
    pub format: &'static str,
    /// Such as the operator sets.
    pub version: String,
    /// The main graph is first.
    pub graphs: Vec<Graph>,
    /// The main entry is first.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    pub name: String,
    pub values: Vec<Value>,
    pub nodes: Vec<Node>,
}

/// A graph that can be called, with its ports under the names that the caller uses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub name: String,
    pub graph: usize,
    pub inputs: Vec<(String, usize)>,
    pub outputs: Vec<(String, usize)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Value {
    pub name: String,
    /// modelc's name for the element type, or else the format's.
    pub ty: Option<String>,
    /// Each extent is a number, or else an open dimension's name or `?`.
    pub shape: Option<Vec<Result<i64, String>>>,
    pub scales: Vec<f32>,
    pub zero_points: Vec<i64>,
    /// Whether the file holds its elements.
    pub is_constant: bool,
}

/// Its operands and results are positions among its graph's values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub operator: String,
    pub name: String,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

impl Outline {
    pub fn main_inputs(&self) -> impl Iterator<Item = &Value> {
        let entry = self.entries.first().into_iter();
        entry.flat_map(|entry| entry.inputs.iter().map(|&(_, value)| &self.graphs[entry.graph].values[value]))
    }
}

impl Value {
    pub fn elements(&self) -> Option<u64> {
        let times = |count: u64, extent: &Result<i64, _>| count.checked_mul((*extent.as_ref().ok()?).try_into().ok()?);
        self.shape.as_ref()?.iter().try_fold(1, times)
    }
}

//! Writes ONNX files that are simple enough for their outputs to be known on sight.

pub const F32: usize = 1;
pub const U8: usize = 2;
pub const I32: usize = 6;

fn varint(value: usize) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
}

fn number(field: usize, value: usize) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn nested(field: usize, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(bytes.as_ref().len()), bytes.as_ref()].concat()
}

/// Each pair of ports is joined by a chain of unary `operators`. All have one type, and one shape such as `n,3`.
pub fn model(operators: &[&str], dtype: usize, ports: &[(&str, &str)], shape: &str) -> Vec<u8> {
    let dim = |dim: &str| nested(1, dim.parse().map_or_else(|_| nested(2, dim), |extent| number(1, extent)));
    let tensor = [number(1, dtype), nested(2, shape.split(',').flat_map(dim).collect::<Vec<_>>())].concat();
    let port = |field, name| nested(field, [nested(1, name), nested(2, nested(1, &tensor))].concat());
    let mut graph = nested(2, "graph");
    for &(input, output) in ports {
        let mut from = input.to_owned();
        for (place, operator) in operators.iter().enumerate() {
            let to = if place + 1 == operators.len() { output.to_owned() } else { format!("{input}{place}") };
            graph.extend(nested(1, [nested(1, from), nested(2, &to), nested(4, operator)].concat()));
            from = to;
        }
        graph.extend([port(11, input), port(12, output)].concat());
    }
    [number(1, 8), nested(7, graph), nested(8, number(2, 17))].concat()
}

/// Copies `x` to `y`, to show what an input receives.
pub fn identity(dtype: usize, shape: &str) -> Vec<u8> {
    model(&["Identity"], dtype, &[("x", "y")], shape)
}

/// Adds `metadata_props` to a model.
pub fn with_properties(mut model: Vec<u8>, properties: &[(&str, &str)]) -> Vec<u8> {
    model.extend(properties.iter().flat_map(|(key, value)| nested(14, [nested(1, key), nested(2, value)].concat())));
    model
}

/// A graph with one input, `x`, and one output, built a node at a time.
#[derive(Default)]
pub struct Graph(Vec<u8>);

impl Graph {
    pub fn node(mut self, operator: &str, name: &str, inputs: &[&str], output: &str) -> Self {
        let inputs = inputs.iter().flat_map(|input| nested(1, input)).collect();
        self.0.extend(nested(1, [inputs, nested(2, output), nested(3, name), nested(4, operator)].concat()));
        self
    }

    pub fn weights(mut self, name: &str, shape: &[usize], values: &[f32]) -> Self {
        let dims = shape.iter().flat_map(|&extent| number(1, extent)).collect();
        let data: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.0.extend(nested(5, [dims, number(2, F32), nested(8, name), nested(9, data)].concat()));
        self
    }

    pub fn external_weights(mut self, name: &str, shape: &[usize], file: &str) -> Self {
        let dims = shape.iter().flat_map(|&extent| number(1, extent)).collect();
        let location = nested(13, [nested(1, "location"), nested(2, file)].concat());
        self.0.extend(nested(5, [dims, number(2, F32), nested(8, name), location, number(14, 1)].concat()));
        self
    }

    /// The output holds `f32`.
    pub fn finish(self, dtype: usize, shape: &[usize], output: &str) -> Vec<u8> {
        let dims: Vec<u8> = shape.iter().flat_map(|&extent| nested(1, number(1, extent))).collect();
        let port = |field, name, tensor| nested(field, [nested(1, name), nested(2, nested(1, tensor))].concat());
        let input = port(11, "x", [number(1, dtype), nested(2, dims)].concat());
        let graph = [self.0, nested(2, "graph"), input, port(12, output, number(1, F32))].concat();
        [number(1, 8), nested(7, graph), nested(8, number(2, 17))].concat()
    }
}

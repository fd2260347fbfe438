// The expression that gives the documentation's examples a folder with a library: `y = Relu(x)`, of f32[1, 3].
{
    let field = |tag: u8, content: &[u8]| [&[tag, content.len() as u8], content].concat();
    let shape = [1, 3].map(|extent| field(0x0a, &[0x08, extent])).concat();
    let ty = field(0x0a, &[&[0x08, 1], &field(0x12, &shape)[..]].concat());
    let port = |tag, name| field(tag, &[field(0x0a, name), field(0x12, &ty)].concat());
    let node = field(0x0a, &[field(0x0a, b"x"), field(0x12, b"y"), field(0x22, b"Relu")].concat());
    let graph = field(0x3a, &[node, port(0x5a, b"x"), port(0x62, b"y")].concat());
    let folder = tempfile::tempdir().unwrap();
    let (model, library) = (folder.path().join("relu.onnx"), folder.path().join("relu.so"));
    std::fs::write(&model, [&[0x08, 8], &graph[..], &field(0x42, &[0x10, 13])].concat()).unwrap();
    modelc_compiler::compile(model, &Default::default()).unwrap().write(&library).unwrap();
    (folder, library)
}

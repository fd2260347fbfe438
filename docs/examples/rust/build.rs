//! Compiles the model into the program. An application would keep the file in its own folder.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-env-changed=SELFIE_MODEL");
    let model = std::env::var_os("SELFIE_MODEL").ok_or("set SELFIE_MODEL to the path of selfie_segmentation.tflite")?;
    Ok(modelc_compiler::embed("selfie", model, &modelc_compiler::Options::default().picture("rgba"))?)
}

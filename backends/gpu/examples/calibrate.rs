//! Reads a `sweep.csv` from standard input, and prints the values that `src/cost/rates.rs` should have.

fn main() -> std::io::Result<()> {
    let modelc_gpu::Calibration { rates, regrets: [before, after] } =
        modelc_gpu::calibrate(&std::io::read_to_string(std::io::stdin())?);
    for (name, value) in rates {
        println!("{name} = {value:.2e},");
    }
    println!("The first choice takes {before:.3} times as long as the fastest, and would take {after:.3}.");
    Ok(())
}

//! The lists in docs/operators.md are those of the importers. `UPDATE_EXPECT=1` writes them anew.

use modelc_ops::Catalogue;

fn section(title: &str, catalogue: &Catalogue) -> String {
    let quoted = |names: &[String]| names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" ");
    let lines: String = catalogue.supported.chunks(4).map(|names| quoted(names) + "\n").collect();
    let rows = catalogue.left_out.iter().map(|(reason, names)| format!("| {} | {reason} |\n", quoted(names)));
    format!("## {title}\n\n{lines}\n| Left out | Because it |\n|---|---|\n{}", rows.collect::<String>())
}

#[test]
fn the_page_lists_what_the_importers_do() {
    let page = expect_test::expect_file!["../../../../docs/operators.md"];
    let text = page.data();
    let written = &text[..text.find("## ONNX operators").unwrap()];
    let lists = [section("ONNX operators", &onnx::catalogue()), section("TFLite operators", &tflite::catalogue())];
    page.assert_eq(&(written.to_owned() + &lists.join("\n")));
}

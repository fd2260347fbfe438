//! What the passes achieve on whole graphs, and what happens to a pipeline that lacks one.

use modelc_compiler::{Artifact, ErrorKind, Numerics, Options, pipeline};
use serde_json::Value;

use crate::harness::{Pairs, case, check, each, registers};

const GRAPHS: [&str; 4] =
    ["onnx/graph_shuffle_units", "tflite/graph_shuffle_units", "onnx/graph_ssd_heads", "tflite/graph_ssd_heads"];

fn counter(artifact: &Artifact, name: &str) -> u64 {
    let report: Value = serde_json::from_str(artifact.report()).unwrap();
    let counters = report["statistics"]["counters"].as_array().unwrap();
    counters.iter().find(|counter| counter["name"] == name).expect(name)["value"].as_u64().unwrap()
}

/// The passes of the default pipeline, each once.
fn default_passes() -> Vec<String> {
    let text = pipeline(&Options::default()).unwrap();
    let words = text.split_inclusive(['(', ')', ',']).filter(|word| !word.ends_with('('));
    let mut passes: Vec<_> = words.map(|word| word.trim_end_matches([')', ',']).to_owned()).collect();
    passes.retain(|pass| !pass.is_empty());
    passes.sort();
    passes.dedup();
    passes
}

fn without(pass: &str) -> Options {
    let text = pipeline(&Options::default()).unwrap();
    // An empty group stands in, so that the commas stay right.
    let replace = |word: &str| {
        if word.trim_end_matches([')', ',']) == pass { word.replace(pass, "fixpoint()") } else { word.into() }
    };
    let shorter: String = text.split_inclusive(['(', ')', ',']).map(replace).collect();
    assert_ne!(shorter, text);
    Options::default().pipeline(shorter)
}

#[test]
fn each_required_pass_saves_movement() {
    let moved = |options: &Options| GRAPHS.map(|name| counter(&check(case(name), options).expect(name), "moved-bytes"));
    let usual = moved(&Options::default());
    for pass in ["lower-copy", "generate-bypass-shuffle", "hoist-object"] {
        let more = moved(&without(pass));
        let raised = more.iter().zip(usual).any(|(&more, usual)| more > usual);
        let lowered = more.iter().zip(usual).any(|(&more, usual)| more < usual);
        assert!(raised && !lowered, "{GRAPHS:?} move {usual:?} bytes, and {more:?} without {pass}");
    }
}

fn check_pipelines_that_lack_a_pass(pairs: Pairs) {
    let graphs = ["onnx/graph_shuffle_units", "tflite/graph_ssd_heads", "onnx/graph_u_net_open"];
    each(graphs.map(case), |case| {
        let way = graphs.iter().position(|name| *name == case.name).unwrap();
        for pass in pairs.of(default_passes(), way, graphs.len()) {
            let Err(error) = check(case, &without(&pass)) else { continue };
            let is_usage = error.downcast_ref().map(modelc_compiler::Error::kind) == Some(ErrorKind::Usage);
            if !(is_usage && error.to_string().contains(&pass)) {
                return Err(format!("without {pass}: {error}").into());
            }
        }
        Ok(())
    });
}

#[test]
fn a_pipeline_that_lacks_a_pass_is_right_or_names_it() {
    check_pipelines_that_lack_a_pass(Pairs::ByTurns);
}

#[test]
#[ignore = "compiles two more graphs without each pass"]
fn a_pipeline_that_lacks_a_pass_is_right_on_the_other_graphs() {
    check_pipelines_that_lack_a_pass(Pairs::TheRest);
}

#[test]
fn winograd_is_right_with_each_number_of_points_in_boxes_and_whole() {
    let names = ["windows_1d", "windows_1d_open", "windows_2d", "windows_2d_open", "missing_1d_open", "missing_2d"];
    let names = names.map(|name| format!("onnx/graph_{name}"));
    each(names.iter().map(|name| case(name)).chain([case("tflite/graph_residual")]), |case| {
        for (points, cache) in [(4, 1 << 20), (6, 1 << 20), (6, 1 << 16), (8, 1 << 16)] {
            let text = pipeline(&Options::default())?.replace("winograd", &format!("winograd{{points={points}}}"));
            let spec = format!(r#"dl_spec<"modelc.l2_cache_bytes" = {cache}>"#);
            let count =
                counter(&check(case, &Options::default().pipeline(text).data_layout(spec))?, "winograd-convolutions");
            if count < 2 && (points < 8 || case.name.contains("1d")) {
                return Err(format!("{points} points serve only {count} convolutions").into());
            }
        }
        Ok(())
    });
}

#[test]
fn winograd_stores_only_the_transformed_weights() {
    let [plain, transformed] = ["", "winograd{points=6},"].map(|pass| {
        let text = pipeline(&Options::default()).unwrap().replace("winograd,", pass);
        let artifact = check(case("onnx/graph_missing_2d"), &registers(32, 512).pipeline(text)).unwrap();
        serde_json::from_str::<Value>(artifact.report()).unwrap()["memory"]["weight_bytes"].as_u64().unwrap()
    });
    assert!(plain < transformed && transformed <= plain * 36 / 9, "{plain} bytes became {transformed}");
}

#[test]
fn exact_numerics_leave_winograd_out() {
    let has_winograd = |numerics| pipeline(&Options::default().numerics(numerics)).unwrap().contains("winograd");
    assert!(has_winograd(Numerics::Standard) && !has_winograd(Numerics::Exact));
}

#[test]
fn a_face_detector_moves_data_only_at_its_ports_and_packs_its_arena() {
    let artifact = modelc_compiler::compile(models::fetch("face_detect_f16").unwrap(), &Options::default()).unwrap();
    let (ports, port_bytes) = (3, 4 * (128 * 128 * 3 + 896 * 16 + 896));
    assert!(counter(&artifact, "moving-kernels") <= ports, "{}", artifact.statistics());
    assert!(counter(&artifact, "moved-bytes") <= port_bytes, "{}", artifact.statistics());
    let (arena, live) = (counter(&artifact, "arena-bytes"), counter(&artifact, "live-bytes"));
    assert!(live <= arena && arena <= live + live / 5, "the arena has {arena} bytes for {live}");
}

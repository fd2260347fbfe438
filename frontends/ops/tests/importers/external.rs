//! ONNX's external data is read from the model's folder, and from nowhere else.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use coco::ErrorKind::Invalid;
use tempfile::TempDir;

use crate::{CASES, NO_SETTINGS, assert_refused, import, model, replace};

const CASE: &str = "onnx/external_data";

/// A folder with the weights in `store/data`, and the empty folder `model` in it.
fn folders() -> (TempDir, PathBuf) {
    let root = tempfile::tempdir().unwrap();
    let source = CASES.iter().find(|case| case.name == CASE).unwrap().model.with_file_name("weights.bin");
    ["store", "model"].iter().for_each(|name| fs::create_dir(root.path().join(name)).unwrap());
    fs::copy(source, root.path().join("store/data")).unwrap();
    let folder = root.path().join("model");
    (root, folder)
}

fn import_from(folder: &Path) -> coco::Result<coco::Module> {
    import(model(CASE), Some(folder), NO_SETTINGS)
}

#[test]
fn missing_and_short_files_are_named() {
    let (_root, folder) = folders();
    assert_refused(import(model(CASE), None, NO_SETTINGS), Invalid, "was not read from a file");
    assert_refused(import_from(&folder), Invalid, "cannot read its data in `weights.bin`");
    fs::write(folder.join("weights.bin"), [0; 100]).unwrap();
    assert_refused(import_from(&folder), Invalid, "`weights.bin` is truncated");
}

#[test]
fn paths_and_links_may_not_leave_the_folder() {
    let (root, folder) = folders();
    fs::copy(root.path().join("store/data"), root.path().join("ghts.bin")).unwrap();
    let climbing = replace(&model(CASE), b"weights.bin", b"../ghts.bin");
    assert_refused(import(climbing, Some(&folder), NO_SETTINGS), Invalid, "outside the model's folder");
    let absolute = replace(&model(CASE), b"weights.bin", b"/eights.bin");
    assert_refused(import(absolute, Some(&folder), NO_SETTINGS), Invalid, "outside the model's folder");
    symlink("../store", folder.join("linked")).unwrap();
    let through_a_link = replace(&model(CASE), b"weights.bin", b"linked/data");
    assert_refused(import(through_a_link, Some(&folder), NO_SETTINGS), Invalid, "outside the model's folder");
    symlink("../store/data", folder.join("weights.bin")).unwrap();
    assert_refused(import_from(&folder), Invalid, "outside the model's folder");
}

#[test]
fn both_files_may_be_links_into_one_store() {
    let (root, folder) = folders();
    fs::write(root.path().join("store/graph"), model(CASE)).unwrap();
    symlink("../store/graph", folder.join("model.onnx")).unwrap();
    symlink("../store/data", folder.join("weights.bin")).unwrap();
    assert_eq!(import_from(&folder).unwrap(), import_from(CASES[0].model.parent().unwrap()).unwrap());
}

/// Hugging Face's cache: each file of a snapshot links to its repository's blob, and a large one on to a shared store.
#[test]
fn either_file_may_lie_in_the_caches_shared_store() {
    let expected = import_from(CASES[0].model.parent().unwrap()).unwrap();
    for graph in ["models--a--b/blobs/graph", "blobs/0f/0f12"] {
        for (data, allowed) in [
            ("blobs/ab/ab34", true),
            ("models--a--b/blobs/data", true),
            ("blobs/private/data", false),
            ("blobs/ab/cd/data", false),
            ("other/blobs/ab/ab34", false),
            ("models--a--c/blobs/data", false),
            ("token", false),
        ] {
            let (root, _) = folders();
            let (weights, cache) = (fs::read(root.path().join("store/data")).unwrap(), root.path().join("hub"));
            let (blobs, snapshot) = (cache.join("models--a--b/blobs"), cache.join("models--a--b/snapshots/1/onnx"));
            [&blobs, &snapshot].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
            for (name, place, content) in [("model.onnx", graph, &model(CASE)[..]), ("weights.bin", data, &weights)] {
                fs::create_dir_all(cache.join(place).parent().unwrap()).unwrap();
                fs::write(cache.join(place), content).unwrap();
                let blob = Path::new(place).file_name().unwrap();
                if !blobs.join(blob).exists() {
                    symlink(Path::new("../..").join(place), blobs.join(blob)).unwrap();
                }
                symlink(Path::new("../../../blobs").join(blob), snapshot.join(name)).unwrap();
            }
            match import_from(&snapshot) {
                result if allowed => assert_eq!(result.unwrap(), expected, "{graph} {data}"),
                result => assert_refused(result, Invalid, "outside the model's folder"),
            }
        }
    }
}

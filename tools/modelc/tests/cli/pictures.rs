//! `modelc run` on pictures.

use std::fs::{self, File};

use image::codecs::png::PngEncoder;
use image::{DynamicImage, GrayImage, ImageEncoder, RgbImage, RgbaImage};
use ndarray::{Array, ArrayD, array};
use serde_json::json;

use crate::folder::Folder;
use crate::onnx::{F32, U8, identity};

/// Two rows of five, with every value different.
fn photo() -> RgbImage {
    RgbImage::from_fn(5, 2, |x, y| [0, 1, 2].map(|c| (y * 100 + x * 10 + c) as u8).into())
}

fn level(y: usize, x: usize, c: usize) -> f32 {
    (y * 100 + x * 10 + c) as f32 / 255.0
}

fn with_photo(dtype: usize, shape: &str) -> Folder {
    let folder = Folder::with(identity(dtype, shape));
    photo().save(folder.path("photo.png")).unwrap();
    folder.succeeds("model.onnx");
    folder
}

#[track_caller]
fn receives(folder: &Folder, flags: &str, expected: &ArrayD<f32>) {
    folder.succeeds(&format!("run model.so {flags} -o x.npy"));
    let got = folder.read_npy::<f32>("x.npy");
    assert!(
        got.shape() == expected.shape() && got.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4),
        "{flags}: {got}"
    );
}

#[test]
fn a_picture_is_laid_out_to_suit_the_port_and_drawn_back() {
    let last = Array::from_shape_fn((1, 2, 5, 3), |(_, y, x, c)| level(y, x, c)).into_dyn();
    let first = last.clone().permuted_axes(vec![0, 3, 1, 2]);
    let twice = Array::from_shape_fn((2, 3, 2, 5), |(_, c, y, x)| level(y, x, c)).into_dyn();
    let bare = Array::from_shape_fn((2, 5, 3), |(y, x, c)| level(y, x, c)).into_dyn();
    for (shape, expected) in [
        ("1,2,5,3", &last),
        ("n,h,w,3", &last),
        ("1,3,2,5", &first),
        ("n,3,h,w", &first),
        ("2,3,2,5", &twice),
        ("2,5,3", &bare),
    ] {
        let folder = with_photo(F32, shape);
        receives(&folder, "-i photo.png -o back.png", expected);
        assert_eq!(image::open(folder.path("back.png")).unwrap().into_rgb8(), photo(), "{shape}");
    }
    let folder = with_photo(F32, "n,c,h,w");
    folder.fails("run model.so -i photo.png", 2, "--layout");
    receives(&folder, "-i photo.png --layout nchw", &first);
    with_photo(F32, "1,9,9,9").fails("run model.so -i photo.png", 2, "not shaped like a picture");
}

#[test]
fn flags_set_the_range_mean_deviation_and_channel_order() {
    let folder = with_photo(F32, "1,3,2,5");
    let expect = |value: fn(usize, usize, usize) -> f32| {
        Array::from_shape_fn((1, 3, 2, 5), |(_, c, y, x)| value(y, x, c)).into_dyn()
    };
    receives(&folder, "-i photo.png --range -1,1", &expect(|y, x, c| level(y, x, c) * 2.0 - 1.0));
    receives(&folder, "-i photo.png --bgr", &expect(|y, x, c| level(y, x, 2 - c)));
    let normalised = expect(|y, x, c| (level(y, x, c) * 255.0 - [-1.0, 2.0, 3.0][c]) / 4.0);
    receives(&folder, "-i photo.png --range 0,255 --mean -1,2,3 --std 4", &normalised);
    folder.fails("run model.so -i photo.png --mean 1,2", 2, "3 channels");

    let folder = with_photo(U8, "1,2,5,3");
    folder.succeeds("run model.so -i photo.png -o x.npy");
    assert_eq!(folder.read_npy::<u8>("x.npy").as_slice().unwrap(), photo().as_raw());
}

#[test]
fn every_way_to_save_a_picture_gives_the_same_input() {
    let (folder, photo) = (with_photo(F32, "n,h,w,3"), DynamicImage::from(photo()));
    photo.to_rgba8().save(folder.path("alpha.png")).unwrap();
    photo.to_rgb16().save(folder.path("deep.png")).unwrap();
    photo.save(folder.path("photo.bmp")).unwrap();
    photo.save(folder.path("photo.webp")).unwrap();
    fs::copy(folder.path("photo.png"), folder.path("misnamed.JPG")).unwrap();
    // Orientation 6 asks the viewer for a quarter turn clockwise, as a phone held upright does.
    let mut encoder = PngEncoder::new(File::create(folder.path("turned.png")).unwrap());
    encoder.set_exif_metadata(b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0".to_vec()).unwrap();
    photo.rotate270().write_with_encoder(encoder).unwrap();

    let expected = Array::from_shape_fn((1, 2, 5, 3), |(_, y, x, c)| level(y, x, c)).into_dyn();
    for name in ["alpha.png", "deep.png", "photo.bmp", "photo.webp", "misnamed.JPG", "turned.png"] {
        receives(&folder, &format!("-i {name}"), &expected);
    }
    folder.write("cut.png", &folder.read("photo.png")[..50]);
    folder.fails("run model.so -i cut.png", 3, "cut.png: a broken picture");
}

#[test]
fn grey_colour_and_transparency_convert_to_the_ports_channels() {
    let colour = with_photo(F32, "1,1,2,3");
    GrayImage::from_pixel(40, 30, [51].into()).save(colour.path("grey.jpg")).unwrap();
    receives(&colour, "-i grey.jpg", &ArrayD::from_elem(vec![1, 1, 2, 3], 0.2));
    RgbaImage::from_raw(2, 1, vec![255, 0, 0, 255, 9, 9, 9, 0]).unwrap().save(colour.path("hole.png")).unwrap();
    receives(&colour, "-i hole.png", &array![[[[1.0, 0.0, 0.0], [1.0, 1.0, 1.0]]]].into_dyn());

    let grey = with_photo(F32, "1,1,5,5");
    RgbImage::from_pixel(9, 9, [0, 255, 0].into()).save(grey.path("green.png")).unwrap();
    receives(&grey, "-i green.png", &ArrayD::from_elem(vec![1, 1, 5, 5], 0.7152));
}

#[test]
fn outputs_are_drawn_by_their_range_or_their_classes() {
    let folder = Folder::with(identity(F32, "1,c,1,5"));
    folder.succeeds("model.onnx");
    let drawn = |values: &[[f32; 5]], flags: &str| {
        folder.write_npy("x.npy", &Array::from_shape_vec((1, values.len(), 1, 5), values.concat()).unwrap());
        folder.succeeds(&format!("run model.so -i x.npy -o y.png {flags}"));
        image::open(folder.path("y.png")).unwrap().into_bytes()
    };
    assert_eq!(drawn(&[[0.0, 0.2, 0.4, 0.2, 0.0]], ""), [0, 51, 102, 51, 0]);
    assert_eq!(drawn(&[[-5.0, -3.0, 5.0, 1.0, f32::NAN]], ""), [0, 51, 255, 153, 0]);
    assert_eq!(drawn(&[[-5.0, 1.0, 5.0, 9.0, 0.0]], "--output-range 0,5"), [0, 51, 255, 255, 0]);
    assert_eq!(drawn(&[[1.0, 1.0, 5.0, 0.0, 0.0], [2.0, 0.0, 4.0, 0.0, 1.0]], ""), [255, 0, 0, 0, 255]);
}

#[test]
fn a_photograph_is_segmented() {
    let folder = Folder::new();
    fs::copy(models::fetch("selfie_seg_f16").unwrap(), folder.path("selfie.tflite")).unwrap();
    fs::copy(models::fetch("astronaut").unwrap(), folder.path("photo.png")).unwrap();
    folder.succeeds("run selfie.tflite -i photo.png -o mask.png");
    let mask = image::open(folder.path("mask.png")).unwrap().into_luma8();
    let (face, suit, backdrop) = (mask[(112, 60)][0], mask[(100, 170)][0], mask[(240, 20)][0]);
    assert!(face > 200 && suit > 200 && backdrop < 50, "{face} {suit} {backdrop}");
}

mod slow {
    use super::*;

    #[test]
    fn a_picture_of_any_size_fits_a_network_that_halves_it() {
        let folder = Folder::new();
        fs::copy(models::fetch("ppocr_det").unwrap(), folder.path("text.onnx")).unwrap();
        RgbImage::new(100, 75).save(folder.path("page.png")).unwrap();
        assert_eq!(folder.json("run text.onnx -i page.png")["inputs"][0]["shape"], json!([1, 3, 64, 96]));
    }
}

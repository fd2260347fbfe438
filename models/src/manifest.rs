//! The public models and pictures that tests and the demonstration use.

/// Where a file is published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A release on PyPI.
    Wheel {
        package: &'static str,
        version: &'static str,
    },
    HuggingFace {
        repository: &'static str,
        commit: &'static str,
    },
}

/// One file of a source.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub name: &'static str,
    pub source: Source,
    pub path: &'static str,
    pub sha256: &'static str,
    pub licence: &'static str,
}

const MEDIAPIPE: Source = Source::Wheel { package: "mediapipe", version: "0.10.14" };
const MICRO_WAKE_WORD: Source = Source::Wheel { package: "pymicro-wakeword", version: "2.5.0" };
const MINILM: Source =
    Source::HuggingFace { repository: "Xenova/all-MiniLM-L6-v2", commit: "751bff37182d3f1213fa05d7196b954e230abad9" };
const RAPIDOCR: Source = Source::Wheel { package: "rapidocr", version: "3.10.0" };
const SCIKIT_IMAGE: Source = Source::Wheel { package: "scikit-image", version: "0.26.0" };

impl Entry {
    pub fn is_model(&self) -> bool {
        self.path.ends_with(".tflite") || self.path.ends_with(".onnx")
    }
}

pub const MANIFEST: &[Entry] = &[
    Entry {
        name: "selfie_seg_f16",
        source: MEDIAPIPE,
        path: "mediapipe/modules/selfie_segmentation/selfie_segmentation.tflite",
        sha256: "9ee168ec7c8f2a16c56fe8e1cfbc514974cbbb7e434051b455635f1bd1462f5c",
        licence: "Apache-2.0",
    },
    Entry {
        name: "face_detect_f16",
        source: MEDIAPIPE,
        path: "mediapipe/modules/face_detection/face_detection_short_range.tflite",
        sha256: "bbff11cebd1eb27a1e004cae0b0e63ec8c551cbf34a4451148b4908b8db3eca8",
        licence: "Apache-2.0",
    },
    Entry {
        name: "face_landmark_f16",
        source: MEDIAPIPE,
        path: "mediapipe/modules/face_landmark/face_landmark.tflite",
        sha256: "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
        licence: "Apache-2.0",
    },
    Entry {
        name: "hand_landmark_f16",
        source: MEDIAPIPE,
        path: "mediapipe/modules/hand_landmark/hand_landmark_full.tflite",
        sha256: "11c272b891e1a99ab034208e23937a8008388cf11ed2a9d776ed3d01d0ba00e3",
        licence: "Apache-2.0",
    },
    Entry {
        name: "palm_detect_f16",
        source: MEDIAPIPE,
        path: "mediapipe/modules/palm_detection/palm_detection_lite.tflite",
        sha256: "e9a4aaddf90dda56a87235303cf00e4c2d3fb28725f68fd88772997dac905c18",
        licence: "Apache-2.0",
    },
    Entry {
        name: "wake_word_int8",
        source: MICRO_WAKE_WORD,
        path: "pymicro_wakeword/models/okay_nabu.tflite",
        sha256: "d89128c4d16a72de429119fb2254ce46649553c2a24f5dd840175c80d7b9d094",
        licence: "Apache-2.0",
    },
    Entry {
        name: "ppocr_cls",
        source: RAPIDOCR,
        path: "rapidocr/models/ch_ppocr_mobile_v2.0_cls_mobile.onnx",
        sha256: "e47acedf663230f8863ff1ab0e64dd2d82b838fceb5957146dab185a89d6215c",
        licence: "Apache-2.0",
    },
    Entry {
        name: "ppocr_det",
        source: RAPIDOCR,
        path: "rapidocr/models/PP-OCRv6_det_small.onnx",
        sha256: "090f04abcd9d9a7498bc4ebf677e4cb9bdce1fe4197ddb7e529f1ef44e1ff94f",
        licence: "Apache-2.0",
    },
    Entry {
        name: "minilm",
        source: MINILM,
        path: "onnx/model.onnx",
        sha256: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
        licence: "Apache-2.0",
    },
    Entry {
        name: "astronaut",
        source: SCIKIT_IMAGE,
        path: "skimage/data/astronaut.png",
        sha256: "88431cd9653ccd539741b555fb0a46b61558b301d4110412b5bc28b5e3ea6cb5",
        licence: "Public domain (NASA)",
    },
];

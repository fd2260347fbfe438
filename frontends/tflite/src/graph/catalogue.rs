//! Lists the operators that are translated, and says why the others are not.

use ops::Catalogue;

use crate::file::names;
use crate::operators;

fn reason(builtin: &str) -> Option<&'static str> {
    Some(match builtin {
        "CUSTOM" | "DELEGATE" | "PLACEHOLDER_FOR_GREATER_OP_CODES" => return None,
        _ if operators::find(builtin, false).is_some() => return None,
        "SKIP_GRAM" | "HASHTABLE" | "HASHTABLE_FIND" | "HASHTABLE_IMPORT" | "HASHTABLE_SIZE" => "works on strings",
        "CALL" | "CONCAT_EMBEDDINGS" => "is no longer run by LiteRT",
        _ if builtin.starts_with("STABLEHLO_") => "has no kernel in LiteRT either",
        _ => "has no translation yet",
    })
}

pub fn catalogue() -> Catalogue {
    let builtins = (0..).map_while(names::operator).filter_map(|name| Some((reason(name)?, name)));
    Catalogue::new("tflite", operators::names().map(String::from), builtins.chain([("needs TensorFlow", "Flex*")]))
}

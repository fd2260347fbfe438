//! The names by which exporters pair an output with the next run's input.

/// Words that mark an output as the next value of something, whatever that is.
const NEXT: [&str; 4] = ["present", "new", "next", "updated"];
/// Words that only say which side a port is on.
const SIDES: [&str; 7] = ["past", "prev", "previous", "in", "input", "out", "output"];
/// Words for what is carried.
const STATES: [&str; 5] = ["state", "cache", "kv", "h", "c"];

fn words(name: &str) -> Vec<String> {
    let name = name.to_lowercase().replace("_key_values", "");
    name.split(|letter: char| !letter.is_alphanumeric()).map(String::from).collect()
}

pub fn are_paired(output: &str, input: &str) -> bool {
    let has = |name: &str, list: &[&str]| words(name).iter().any(|word| list.contains(&&word[..]));
    let stem = |name: &str| {
        let is_mark = |word: &String| NEXT.iter().chain(&SIDES).any(|mark| mark == word);
        Vec::from_iter(words(name).into_iter().filter(|word| !is_mark(word)))
    };
    let is_state = has(input, &STATES);
    stem(output) == stem(input) && (is_state || has(output, &NEXT))
        || is_state && output.eq_ignore_ascii_case(&format!("{input}n"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_state_is_paired() {
        for (output, input, is_pair) in [
            ("present.0.key", "past_key_values.0.key", true),
            ("present.0.key", "past_key_values.0.value", false),
            ("present.1.key", "past_key_values.11.key", false),
            ("present_3", "past_3", true),
            ("kv_cache_k_0", "kv_cache_k_0", true),
            ("stateN", "state", true),
            ("hn", "h", true),
            ("state_out", "state_in", true),
            ("new_memory", "memory", true),
            ("output_0", "input_0", false),
            ("output", "input", false),
            ("x", "x", false),
        ] {
            assert_eq!(super::are_paired(output, input), is_pair, "{output} and {input}");
        }
    }
}

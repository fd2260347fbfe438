//! Chat templates, which are written for Jinja as the Transformers library sets it up.

use coco::{Error, Result};
use minijinja::{Environment, ErrorKind, context};

/// The instructions that a template may run. It is a program from the model's folder, and might never end.
const FUEL: u64 = 100_000_000;

/// The conversation as the model reads it, up to where its answer starts.
pub fn render(template: &str, messages: &serde_json::Value, [bos_token, eos_token]: [&str; 2]) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.set_fuel(Some(FUEL));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    let failure = |message: String| minijinja::Error::new(ErrorKind::InvalidOperation, message);
    environment.add_function("raise_exception", move |message: String| Err::<(), _>(failure(message)));
    environment.add_function("strftime_now", move |format: String| {
        jiff::fmt::strtime::format(format, &jiff::Zoned::now()).map_err(|error| failure(error.to_string()))
    });
    // These tags only mark the answers for training.
    let template = template
        .replace(" endgeneration ", " endif ")
        .replace("% generation ", "% if true ")
        .replace("%- generation ", "%- if true ");
    let rendered =
        environment.render_str(&template, context! { messages, bos_token, eos_token, add_generation_prompt => true });
    rendered.map_err(|error| Error::invalid(format!("the chat template failed: {error}; --raw leaves it out")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::render;

    #[test]
    fn templates_have_pythons_methods_and_lose_the_space_around_blocks() {
        let template = "{{ bos_token }}
  {% for message in messages %}
    {% generation %}
{{ message.role.upper() }}: {{ message['content'].strip() + eos_token }}
    {% endgeneration %}
  {% endfor %}
{% if add_generation_prompt %}>{% endif %}";
        let messages = json!([{ "role": "user", "content": " <b> {{ 1 }} " }]);
        assert_eq!(render(template, &messages, ["^", "$"]).unwrap(), "^\nUSER: <b> {{ 1 }}$\n>");
    }

    #[test]
    fn a_template_may_refuse_the_conversation() {
        let error = render("{{ raise_exception('no system role') }}", &json!([]), ["", ""]).unwrap_err();
        assert!(error.message.contains("no system role"), "{error}");
    }
}

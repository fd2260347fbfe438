//! A comparison as one page of HTML, which has no script and fetches nothing.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use coco::Result;
use compare::distance;

use super::{Picture, chart, number, typed};
use crate::Comparison;
use crate::comparison::{Layers, Output, Worst};

const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

/// Text that stays text, in an element or in an attribute.
pub fn escape(text: &str) -> String {
    let escape = |c: char| match c {
        '<' | '>' | '&' | '"' | '\'' => format!("&#{};", u32::from(c)),
        _ if c.is_control() => c.escape_default().collect(),
        _ => c.into(),
    };
    text.chars().map(escape).collect()
}

/// An element that holds text. `tag` may have attributes.
fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{}>", escape(text), tag.split(' ').next().unwrap_or(tag))
}

/// Each row comes with whether it is marked as wrong.
fn table(class: &str, heads: &[&str], rows: impl IntoIterator<Item = (bool, Vec<String>)>) -> String {
    let row = |(wrong, cells): (bool, Vec<String>)| {
        let cells: String = cells.iter().map(|cell| element("td", cell)).collect();
        format!("<tr{}>{cells}</tr>\n", if wrong { r#" class="wrong""# } else { "" })
    };
    let heads: String = heads.iter().map(|head| element("th", head)).collect();
    format!("<table class=\"{class}\"><tr>{heads}</tr>\n{}</table>\n", rows.into_iter().map(row).collect::<String>())
}

impl Comparison<'_> {
    pub fn page(&self) -> Result<String> {
        let name = self.model.path.file_name().unwrap_or_default().to_string_lossy();
        let title = format!("{name} against {}", self.reference.against);
        let mut page = format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
             <meta name=\"viewport\" content=\"width=device-width\">\n{}\n<style>\n{}</style>\n{}\n",
            element("title", &title),
            include_str!("page.css"),
            element("h1", &title),
        );
        page += &format!(r#"<div class="verdict {}">"#, if self.agrees() { "agrees" } else { "differs" });
        page.extend([self.verdict()].into_iter().chain(self.finding()).map(|line| element("p", &line)));
        page += "</div>\n";
        page.extend(self.notes.iter().map(|note| element("p", &format!("Note: {}", note.replace('\n', " ")))));
        for found in &self.layers {
            page += &element("h2", "Error by layer");
            let sample = self.sample_name(found.sample);
            page += &element("p", &format!("Relative L2 errors against {}, on {sample}.", found.against));
            page += &chart::draw(&found.layers);
            page += "<p class=\"key\"><b class=\"own\">■</b> the kernel's own <b class=\"wrong\">■</b> past its \
                     tolerance <b class=\"total\">―</b> total, with what is inherited <b>┄</b> tolerance</p>\n";
        }
        for (output, worst) in self.outputs.iter().filter_map(|output| Some((output, output.worst.as_ref()?))) {
            page += &self.section(output, worst)?;
        }
        page.extend(self.layers.iter().map(|found| layers(&self.qualifier(found.entry), found)));
        page += &element("h2", "Samples");
        let verdict = |agrees| if agrees { "agrees" } else { "differs" }.to_owned();
        let rows = self.samples.iter().enumerate();
        let rows = rows.map(|(n, sample)| (!sample.agrees, vec![self.sample_name(n), verdict(sample.agrees)]));
        Ok(page + &table("samples", &["Sample", "Verdict"], rows) + "</html>\n")
    }

    fn section(&self, output: &Output, worst: &Worst) -> Result<String> {
        let (shape, verdict) = (typed(worst.got.ty, &worst.got.shape), if worst.agrees { "agrees" } else { "differs" });
        let mut section = element("h2", &format!("Output {}: {shape} {verdict}", self.output_name(output)));
        section += &element("p", &format!("The worst sample is {}.", self.samples[worst.sample].label));
        let figures = output.figures().into_iter().map(|(label, value)| (false, vec![label.into(), value]));
        section += &format!("<div class=\"row\">{}", table("figures", &["Over all samples", ""], figures));
        let elements = output.worst_elements().into_iter().map(|each| {
            let values = [each.got, each.expected].map(|value| format!("{:?}", value as f32));
            let error = number(distance(each.got, each.expected));
            (false, [format!("{:?}", each.index)].into_iter().chain(values).chain([error]).collect())
        });
        if elements.len() > 0 {
            section += &table("elements", &["Worst elements", "Library", "Reference", "Error"], elements);
        }
        section += "</div>\n<div class=\"row\">";
        if let Some(picture) = Picture::of(&worst.got.shape).filter(|_| worst.comparable()) {
            for (caption, file) in picture.draw(&worst.got, &worst.expected, output.scale)? {
                let (text, data) = (escape(&caption), BASE64_STANDARD.encode(file));
                section += &format!("<figure><img alt=\"{text}\" src=\"data:image/png;base64,{data}\">");
                section += &format!("<figcaption>{text}</figcaption></figure>\n");
            }
        }
        Ok(section + "</div>\n")
    }
}

fn layers(qualifier: &str, found: &Layers) -> String {
    let rows = found.layers.iter().enumerate().map(|(n, layer)| {
        let head = [(n + 1).to_string(), layer.label(), typed(layer.ty, &layer.shape)];
        (layer.fault().is_some(), head.into_iter().chain(layer.figures()).collect())
    });
    element("h2", &format!("{qualifier}Layers"))
        + &table("layers", &["", "Nodes", "Tensor", "Own", "Inherited", "Total"], rows)
}

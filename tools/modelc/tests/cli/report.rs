//! The page that `modelc diff --report` writes, and names from a model staying text in it and in the header.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::diff::network;
use crate::folder::Folder;

const NODE: &str = "<script>document.title='ran'</script>";
const OUTPUT: &str = "*/ \"><img src=x>\n#error \\";

/// A folder with `report.html`, on a library that has a wrong weight in the node named [`NODE`].
fn with_report() -> Folder {
    let names = ["*/", NODE, "</title></svg>"];
    let folder = Folder::with(network(names, OUTPUT, None));
    folder.write("changed.onnx", network(names, OUTPUT, Some(1)));
    folder.succeeds("changed.onnx");
    let (text, _) = folder.exits("diff model.onnx --against interpreter --library changed.so --report report.html", 1);
    assert!(text.contains(&format!("wrong: Conv {NODE}")) && !text.contains("\n#error"), "{text}");
    folder
}

#[test]
fn names_stay_text_in_the_page_and_the_header() {
    let folder = with_report();
    let page = String::from_utf8(folder.read("report.html")).unwrap();
    assert!(page.contains("First to go wrong: Conv &#60;script&#62;document.title"));
    let count = |part| page.matches(part).count();
    assert_eq!([count("<script"), count("</svg>"), count("<img"), count("src=\"data:image/png")], [0, 1, 3, 3]);

    let source = "#include <stdio.h>\n#include \"changed.h\"\nint main(void) { fputs(MODELC_OUTPUT0_NAME, stdout); }";
    folder.write("main.c", source);
    let compiler = Command::new("cc").current_dir(folder.path("")).args(["-Wall", "-Werror", "main.c"]).status();
    assert!(compiler.unwrap().success());
    assert_eq!(Command::new(folder.path("a.out")).output().unwrap().stdout, OUTPUT.as_bytes());
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_shows_the_verdict_the_chart_and_the_pictures() {
    let folder = with_report();
    // The page allows no script, so another page holds it in a frame and measures it.
    let viewer = r#"<iframe src="report.html" width="1000" height="2000" onload="
        const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
        const facts = [
            page.title,
            all('script').length,
            all('img').map(picture => picture.naturalWidth + 'x' + picture.naturalHeight).join(),
            all('rect.wrong').filter(bar => bar.getBoundingClientRect().height > 50).length,
            all('.elements tr').length,
            all('.layers .wrong td')[1].innerText,
            page.documentElement.scrollWidth <= this.clientWidth,
        ];
        document.body.textContent = facts.join('|');"></iframe>"#;
    folder.write("viewer.html", viewer);
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                 --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom";
    let mut chromium = Command::new("chromium");
    chromium.args(flags.split(' ')).arg(format!("--user-data-dir={}", folder.path("profile").display()));
    // Chromium's sandbox refuses to run as root, who then owns the folder.
    chromium.args((folder.path("").metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    let shown = String::from_utf8(chromium.arg(folder.path("viewer.html")).output().unwrap().stdout).unwrap();
    let node = NODE.replace('<', "&lt;").replace('>', "&gt;");
    let facts = format!("model.onnx against interpreter|0|20x16,20x16,20x16|1|11|Conv {node}, Tanh t1|true");
    assert!(shown.contains(&facts), "{shown}");
}

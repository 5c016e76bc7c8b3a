//! `report.html` and `figures/` as files, and the tutorials. tests/browser has the page at work.

use std::fs;
use std::path::Path;

use crate::support::longshape;

/// Runs a command line as a shell would split it.
fn run(folder: &Path, line: &str) {
    let words = shlex::split(line).unwrap();
    assert_eq!(words[0], "longshape");
    longshape().current_dir(folder).args(&words[1..]).assert().success();
}

fn read(folder: &Path, file: &str) -> String {
    fs::read_to_string(folder.join(file)).unwrap()
}

/// The contents of the element that opens with `tag`.
fn element<'a>(page: &'a str, tag: &str) -> &'a str {
    page.split_once(tag).unwrap().1.split_once("</").unwrap().0
}

fn command(page: &str) -> String {
    let xml = format!("<pre>{}</pre>", element(page, r#"<pre id="command">"#));
    roxmltree::Document::parse(&xml).unwrap().root_element().text().unwrap().to_owned()
}

fn viewer(page: &str) -> serde_json::Value {
    serde_json::from_str(element(page, r#"<script id="study" type="application/json">"#)).unwrap()
}

fn labels(list: &serde_json::Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["label"].as_str().unwrap()).collect()
}

fn cohort(options: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    run(folder.path(), &format!("longshape simulate --out cohort {options}"));
    folder
}

/// Adds a column to the cohort's table, from each row's position and cells.
fn add_column(folder: &Path, name: &str, cell: impl Fn(usize, &[&str]) -> String) {
    let table = read(folder, "cohort/study.csv");
    let line = |(row, line): (usize, &str)| {
        let text = if row == 0 { name.to_owned() } else { cell(row, &line.split(',').collect::<Vec<_>>()) };
        format!("{line},\"{}\"\n", text.replace('"', "\"\""))
    };
    fs::write(folder.join("cohort/study.csv"), table.lines().enumerate().map(line).collect::<String>()).unwrap();
}

#[test]
fn the_command_on_a_page_reproduces_that_page() {
    let folder = cohort("--subjects 60 --vertices 40");
    let folder = folder.path();
    fs::rename(folder.join("cohort/study.csv"), folder.join("cohort/it's $HOME.csv")).unwrap();
    run(folder, "longshape demo growth");
    let study = r#""cohort/it's \$HOME.csv""#;
    let lines = [
        format!(
            "fit {study} 'putamen ~ age * sex + (1 | subject)' --align similarity --reference sex=M --center age=40 \
             --within --level 0.1 --keep sex --flips 199 --seed 7 --at age=40,50 --contrast '-age + age:sexF' --tfce"
        ),
        format!("compare {study} 'volume(putamen) ~ age + sex + (1 | subject)' --select paper"),
        "growth demo-growth/synthetic-cohort.csv --subject id --time months --features x,y --curve best --origin -1 \
         --random asymptote --method first-order --shared-noise --contrast 'x.rate - 2*y.rate' \
         --validate demo-growth/synthetic-validation.csv"
            .into(),
    ];
    for line in lines {
        run(folder, &format!("longshape {line} --out first --force"));
        let page = read(folder, "first/report.html");
        run(folder, &format!("{} --force", command(&page)));
        assert!(page == read(folder, "reproduced/report.html"), "{}", command(&page));
        let summary = |out: &str| serde_json::from_str::<serde_json::Value>(&read(&folder.join(out), "summary.json"));
        assert_eq!(summary("first").unwrap()["options"], summary("reproduced").unwrap()["options"]);
        assert!(summary("first").unwrap()["seconds"]["report"].is_f64());
    }
}

#[test]
fn levels_run_from_the_reference_by_the_size_of_their_change_unless_they_are_given() {
    let folder = cohort("--vertices 40");
    let fit = "longshape fit cohort/study.csv 'putamen ~ age * (sex + group) + (1 | subject)' --out fit --force";
    run(folder.path(), fit);
    let study = viewer(&read(folder.path(), "fit/report.html"));
    assert_eq!(labels(&study["rows"]), ["sex = F", "sex = M"]);
    assert_eq!(labels(&study["rows"][1]["cells"]), ["group = CTRL", "group = LOW", "group = MED", "group = HIGH"]);

    run(folder.path(), &format!("{fit} --at group=MED,HIGH,LOW"));
    let study = viewer(&read(folder.path(), "fit/report.html"));
    assert_eq!(labels(&study["rows"][0]["cells"]), ["group = MED", "group = HIGH", "group = LOW"]);
}

#[test]
fn the_methods_follow_the_settings() {
    let folder = cohort("--subjects 10 --vertices 40 --no-motion");
    let methods = |options: &str| {
        let formula = "'putamen ~ age + sex + (1 | subject)'";
        run(folder.path(), &format!("longshape fit cohort/study.csv {formula} --out fit --force {options}"));
        read(folder.path(), "fit/report.html").split_once(r#"id="methods""#).unwrap().1.to_owned()
    };
    let (default, other) = (methods(""), methods("--align none --select none --center age=50"));
    for phrase in ["Procrustes", "999 flips, seed 1", "automatic relevance"] {
        assert!(default.contains(phrase) && !other.contains(phrase), "{phrase}");
    }
    for phrase in ["without alignment", "All terms were kept", "age at 50"] {
        assert!(other.contains(phrase) && !default.contains(phrase), "{phrase}");
    }
    assert!(default.contains("10 subjects") && default.contains("Holm"));
}

#[test]
fn a_page_of_ten_thousand_vertices_stays_under_ten_megabytes_and_says_what_it_leaves_out() {
    let folder = cohort("--subjects 40 --visits 3 --vertices 10000");
    add_column(folder.path(), "site", |row, _| format!("site{}", row % 23));
    for (site, left_out) in [("", 0), ("+ site", 1)] {
        let formula = format!("putamen ~ age * (sex + group) {site} + (1 | subject)");
        let options = "--select none --tfce --flips 19 --device cpu --out fit --force";
        let terms = "--test age --test sex --test group --test age:sex --test age:group --test site";
        let terms = if site.is_empty() { "" } else { terms };
        run(folder.path(), &format!("longshape fit cohort/study.csv '{formula}' {options} {terms}"));
        let page = read(folder.path(), "fit/report.html");
        assert!(page.len() < 10_000_000, "{} bytes", page.len());
        let notes = viewer(&page)["notes"].as_array().unwrap().clone();
        assert_eq!(notes.len(), left_out);
        assert!(notes.iter().all(|note| note.as_str().unwrap().contains("maps of site are left out")));
    }
}

#[test]
fn users_text_stays_text_in_figures() {
    const LEVEL: &str = "<g>\"&amp;</text>";
    const COLUMN: &str = "<i>y</i> &";
    let folder = cohort("--subjects 24 --vertices 12");
    let folder = folder.path();
    add_column(folder, "arm", |_, cells| if cells.contains(&"F") { LEVEL.into() } else { "be\u{7}ll".into() });
    add_column(folder, COLUMN, |row, _| (row * row % 17).to_string());
    for (verb, terms, figure) in [
        ("fit", "age * arm + (1 | subject)", "trajectories"),
        ("fit", "arm", "means"),
        ("compare", "0 + arm + age", "ranking"),
    ] {
        run(folder, &format!("longshape {verb} cohort/study.csv '`{COLUMN}` ~ {terms}' --out result --force"));
        let page = read(folder, "result/report.html");
        assert!(!page.contains("<g>") && !page.contains("<i>"));
        let mut files = fs::read_dir(folder.join("result/figures")).unwrap().map(|entry| entry.unwrap().path());
        let file = files.find(|file| file.file_name().unwrap().to_str().unwrap().starts_with(figure)).unwrap();
        let svg = fs::read_to_string(file).unwrap();
        let svg = roxmltree::Document::parse(&svg).unwrap();
        let has = |text: &str| svg.descendants().any(|node| node.text().is_some_and(|own| own.contains(text)));
        assert!(has(LEVEL) && has("be ll") && has(COLUMN) == (verb == "fit"), "{figure}");
    }
}

#[test]
fn the_tutorials_commands_run_and_their_pictures_exist() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    for tutorial in ["tutorial-shapes.md", "tutorial-growth.md"] {
        let (text, folder) = (read(&docs, tutorial).replace("\\\n", ""), tempfile::tempdir().unwrap());
        let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
        let lines: Vec<&str> = blocks.flat_map(str::lines).collect();
        assert!(lines.len() >= 3);
        lines.iter().for_each(|line| run(folder.path(), line));
        // Every path into a folder of the tutorial's is a file that its commands made.
        for quoted in text.split('`').filter(|quoted| !quoted.contains(char::is_whitespace) && quoted.contains('/')) {
            assert!(folder.path().join(quoted).exists(), "{tutorial}: {quoted}");
        }
        for picture in text.split("](images/").skip(1).map(|rest| rest.split_once(')').unwrap().0) {
            assert!(docs.join("images").join(picture).is_file(), "{tutorial}: {picture}");
        }
    }
}

#[test]
fn completions_know_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = longshape().args(["completions", shell]).assert().success().get_output().stdout.clone();
        let script = String::from_utf8(script).unwrap();
        assert!(["growth", "save-subjects"].iter().all(|word| script.contains(word)), "{shell}");
    }
}

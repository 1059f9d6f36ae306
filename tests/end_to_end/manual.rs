//! Keeps what the docs and the demo say true. `UPDATE_DOCS=1` writes present output into the pages.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use usher_engine::model::Kind;

use crate::usher::Usher;

/// Without the generated reference.
const WORD_LIMIT: usize = 27_000;

pub(crate) fn in_repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Fails unless the file holds `current`, or is being updated.
pub(crate) fn keep_current(path: &Path, current: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, current).unwrap();
    }
    let page = read(path);
    let differing = current.lines().zip(page.lines()).find(|(now, then)| now != then);
    assert!(current == page, "{} is out of date at {differing:?}; run this with UPDATE_DOCS=1", path.display());
}

#[test]
fn console_blocks_show_real_output() {
    let pages = Vec::from_iter(pages().into_iter().filter(|page| read(page).contains("```console")));
    assert!(pages.len() > 2);
    pages.iter().for_each(|page| keep_current(page, &with_present_output(&read(page))));
}

/// These need a cluster, a database or the reader's own files, so they are only parsed.
#[test]
fn every_other_command_has_flags_that_exist() {
    let (usher, mut count) = (Usher::new(), 0);
    for page in pages() {
        let (text, mut is_shell) = (read(&page), false);
        for event in Parser::new(&text) {
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => is_shell = &*language == "sh",
                Event::End(TagEnd::CodeBlock) => is_shell = false,
                Event::Text(block) if is_shell => {
                    for line in block.replace("\\\n", " ").lines().filter_map(|line| line.strip_prefix("usher ")) {
                        let words = [" #", " -- ", " &", " | ", " > "]
                            .iter()
                            .fold(line, |line, end| line.split(end).next().unwrap());
                        usher.ok(&format!("{words} --help"));
                        count += 1;
                    }
                }
                _ => {}
            }
        }
    }
    assert!(count > 20, "{count}");
}

#[test]
fn every_link_leads_somewhere_and_the_index_to_every_page() {
    let (mut broken, mut indexed) = (Vec::new(), BTreeSet::from([in_repository("docs/README.md")]));
    for page in pages() {
        let text = read(&page);
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            let Event::Start(Tag::Link { dest_url: link, .. } | Tag::Image { dest_url: link, .. }) = event else {
                continue;
            };
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !link.starts_with("https://")
                && !(target.exists() && (anchor.is_empty() || anchors(&read(&target)).contains(anchor)))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
            indexed.extend(page.ends_with("docs/README.md").then_some(target));
        }
    }
    broken.extend(
        files("docs", "md")
            .into_iter()
            .filter(|page| !indexed.contains(page))
            .map(|page| format!("{page:?} is not in the index")),
    );
    assert_eq!(broken, [""; 0]);
}

/// The engine's own names, such as `BudgetSpent`, are not what users see.
#[test]
fn the_codes_that_the_manual_names_are_ones_that_users_meet() {
    let sources =
        ["api/src", "bridge/src", "cli", "manifests/src", "replay/src"].into_iter().flat_map(|dir| files(dir, "rs"));
    let mut known = BTreeSet::from_iter(Kind::ALL.iter().map(|kind| kind.name().to_owned()));
    for source in sources.chain(files("install", "yaml")).chain(files("deploy", "yaml")) {
        let text = read(&source);
        let is_whole = source.extension().is_none_or(|it| it != "rs")
            || source.ends_with("codes.rs")
            || source.ends_with("wire.rs");
        let shown = text.split('"').enumerate().filter(|(nth, _)| is_whole || nth % 2 == 1).map(|(_, part)| part);
        known.extend(shown.flat_map(|part| part.split(|c: char| !c.is_alphanumeric())).map(str::to_owned));
    }
    let mut unknown = Vec::new();
    for page in
        files("docs", "md").iter().filter(|page| !page.ends_with("architecture.md") && !page.ends_with("log-format.md"))
    {
        let is_code = |word: &str| {
            word.chars().all(char::is_alphabetic)
                && word.starts_with(char::is_uppercase)
                && word[1..].contains(char::is_uppercase)
                && word.contains(char::is_lowercase)
        };
        for event in Parser::new_ext(&read(page), Options::ENABLE_TABLES) {
            if let Event::Code(word) = event
                && is_code(&word)
                && !word.starts_with("Benchmark")
                && !known.contains(&*word)
            {
                unknown.push(format!("{}: {word}", page.display()));
            }
        }
    }
    assert_eq!(unknown, [""; 0]);
}

#[test]
fn the_manual_stays_short() {
    let written = files("docs", "md").into_iter().filter(|page| !page.starts_with(in_repository("docs/reference")));
    let words: usize = written.map(|page| read(&page).split_whitespace().count()).sum();
    assert!(words < WORD_LIMIT, "{words}");
}

#[test]
fn every_command_that_the_demo_suggests_works() {
    let mut usher = Usher::new();
    usher.start("demo");
    let suggestions = usher.printed_until("Ctrl-C");
    let commands: Vec<&str> =
        suggestions.iter().filter_map(|line| line.trim().strip_prefix("usher ")?.split('#').next()).collect();
    assert!(commands.len() > 5, "{suggestions:?}");
    for command in commands {
        assert!(!usher.ok(command).is_empty(), "{command}");
    }
}

/// Runs each command of the console blocks against the demo. One that fails must be followed by `echo $?`. Output in
/// which `...` stands for some lines is checked, and any other is replaced.
fn with_present_output(page: &str) -> String {
    let mut usher = Usher::new();
    usher.start("demo");
    let (mut current, mut in_block, mut failure, mut lines) = (String::new(), false, None, page.lines().peekable());
    while let Some(line) = lines.next() {
        current += &format!("{line}\n");
        let Some(command) = line.strip_prefix("$ ").filter(|_| in_block) else {
            in_block = line == "```console";
            continue;
        };
        let shown = String::from_iter(
            std::iter::from_fn(|| lines.next_if(|it| !it.starts_with("$ ") && *it != "```"))
                .map(|it| format!("{it}\n")),
        );
        if command == "echo $?" {
            current += &format!("{}\n", failure.take().map_or(0, |(status, _)| status));
            continue;
        }
        assert_eq!(failure, None);
        let (status, stdout, stderr) = usher.run(command.strip_prefix("usher ").unwrap());
        failure = (status != 0).then(|| (status, format!("{command}: {stderr}")));
        let is_cut = shown.lines().any(|it| it == "...");
        let holds_each =
            || shown.split("...\n").try_fold(&*stdout, |rest, part| Some(rest.split_once(part)?.1)).is_some();
        assert!(!is_cut || holds_each(), "{command} now prints\n{stdout}");
        current += if is_cut { &shown } else { &stdout };
    }
    assert_eq!(failure, None);
    current
}

/// As GitHub makes them of headings.
fn anchors(page: &str) -> BTreeSet<String> {
    let titles = page
        .lines()
        .filter(|line| line.starts_with('#'))
        .map(|line| line.trim_start_matches('#').trim().to_lowercase());
    titles
        .map(|title| title.replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""))
        .collect()
}

fn pages() -> Vec<PathBuf> {
    files("docs", "md").into_iter().chain(["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(in_repository)).collect()
}

fn files(dir: impl AsRef<Path>, ending: &str) -> Vec<PathBuf> {
    let paths = in_repository(dir).read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                files(path, ending)
            } else {
                Vec::from_iter(path.extension().is_some_and(|it| it == ending).then_some(path))
            }
        })
        .collect()
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

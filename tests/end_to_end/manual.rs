//! Keeps what the docs and the demo say true.

use crate::usher::Usher;

/// `UPDATE_DOCS=1` writes the present output into the page.
#[test]
fn the_walk_through_the_incident_shows_real_output() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/incident.md");
    let page = std::fs::read_to_string(path).unwrap();
    let mut usher = Usher::new();
    usher.start("demo");
    let (mut current, mut in_block, mut commands) = (String::new(), false, 0);
    for line in page.lines() {
        match line.strip_prefix("$ usher ").filter(|_| in_block) {
            Some(command) => {
                current += &format!("{line}\n{}", usher.ok(command));
                commands += 1;
            }
            None if in_block && line != "```" => {}
            None => {
                in_block = line == "```console";
                current += &format!("{line}\n");
            }
        }
    }
    assert!(commands > 0);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, current).unwrap();
    }
    let differing = current.lines().zip(page.lines()).find(|(now, then)| now != then);
    assert!(current == page, "docs/incident.md is out of date at {differing:?}; run this with UPDATE_DOCS=1");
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

//! Keeps what the docs and the demo say true.

use crate::usher::Usher;

#[test]
fn the_walk_through_the_incident_shows_real_output() {
    check_console_blocks("incident.md");
}

#[test]
fn the_admins_page_shows_real_output() {
    check_console_blocks("planning.md");
}

/// Runs each command against the demo. One that fails must be followed by `echo $?`. `UPDATE_DOCS=1` writes the
/// present output into the page.
fn check_console_blocks(name: &str) {
    let path = format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(&path).unwrap();
    let mut usher = Usher::new();
    usher.start("demo");
    let (mut current, mut in_block, mut commands, mut failure) = (String::new(), false, 0, None);
    for line in page.lines() {
        match line.strip_prefix("$ ").filter(|_| in_block) {
            Some("echo $?") => current += &format!("{line}\n{}\n", failure.take().map_or(0, |(status, _)| status)),
            Some(command) => {
                assert_eq!(failure, None);
                let (status, stdout, stderr) = usher.run(command.strip_prefix("usher ").unwrap());
                (current, commands) = (current + &format!("{line}\n{stdout}"), commands + 1);
                failure = (status != 0).then(|| (status, format!("{command}: {stderr}")));
            }
            None if in_block && line != "```" => {}
            None => {
                in_block = line == "```console";
                current += &format!("{line}\n");
            }
        }
    }
    assert!(commands > 0 && failure.is_none(), "{failure:?}");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, current).unwrap();
    }
    let differing = current.lines().zip(page.lines()).find(|(now, then)| now != then);
    assert!(current == page, "docs/{name} is out of date at {differing:?}; run this with UPDATE_DOCS=1");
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

//! libpq's password file, whose lines are `host:port:database:user:password`.

use super::parameters::Parameter;
use crate::Result;

/// The password of the first line that matches the host, port, database and user.
pub(super) fn look_up(file: &Parameter, wanted: [&str; 4]) -> Result<Option<String>> {
    let text = std::fs::read_to_string(&file.value).map_err(|cause| file.refuse(format!("{}: {cause}", file.value)))?;
    #[cfg(unix)]
    if std::fs::metadata(&file.value).is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o077 != 0) {
        return Err(file.refuse(format!("others have access to {}; run chmod 600 on it", file.value)));
    }
    Ok(text.lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
        for wanted in wanted {
            line = match line.strip_prefix("*:") {
                Some(rest) => rest,
                None => Some(field(line)).filter(|(field, _)| field == wanted)?.1?,
            };
        }
        Some(field(line).0)
    }))
}

/// The first field without its backslashes, and what follows its colon.
fn field(line: &str) -> (String, Option<&str>) {
    let (mut field, mut rest) = (String::new(), line.chars());
    while let Some(character) = rest.next() {
        match character {
            ':' => return (field, Some(rest.as_str())),
            '\\' => field.push(rest.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    (field, None)
}

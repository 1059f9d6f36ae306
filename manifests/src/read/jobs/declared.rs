//! A JobKind: a row of the table that an admin writes, with paths in place of a function.

use usher_engine::model::Name;

use super::ending::{Ending, Sign};
use super::table::Roles;
use super::{JobKind, Plan, Role, role_name};
use crate::read::{Context, Source, kinds};
use crate::text::{ParseError, quoted, syntax};
use crate::tree::Field;
use crate::{Result, limits};

/// The most values that one sign of an ending lists.
const SIGN_VALUES: usize = 16;

#[derive(Debug)]
pub(super) struct DeclaredRole {
    source: RoleSource,
    template: Name,
    count: Option<Name>,
    default_count: u32,
    index_label: Option<Name>,
    first_index: u32,
}

#[derive(Debug)]
enum RoleSource {
    /// One role of this name, if the job has its template.
    Named(Name),
    /// One for each item or entry, from which the other paths then start. Without `name`, its key names it.
    Each { path: Name, name: Option<Name> },
}

pub(in crate::read) fn declaration(source: &Source<'_>) -> Result<JobKind> {
    let spec = source.spec("apiVersion kind plural suspend roles succeeded failed jobLabel")?;
    let (api_version, kind) = (spec.get("apiVersion").require(api_version)?, spec.get("kind").require(kind_name)?);
    if kinds::is_taken(&kind) {
        return Err(spec.get("kind").error(format!("usher already reads a kind named {}", quoted(&kind))));
    }
    let roles = spec.get("roles").filled_list(limits::POD_SETS, role)?;
    let row = JobKind::new(&api_version, &kind, Roles::Declared(roles));
    Ok(JobKind {
        plural: spec.get("plural").parse(syntax::short_name)?.unwrap_or(row.plural.clone()),
        suspend: spec.get("suspend").parse(|text| path_in("spec.", text))?,
        job_label: spec.get("jobLabel").parse(syntax::label_key)?,
        ending: Ending::Signs { succeeded: sign(spec.get("succeeded"))?, failed: sign(spec.get("failed"))? },
        ..row
    })
}

pub(super) fn plan<'a>(declared: &'a [DeclaredRole], source: &Source<'a>, context: &mut Context) -> Result<Plan<'a>> {
    let mut roles = Vec::new();
    for role in declared {
        match &role.source {
            RoleSource::Named(_) if !source.root.at(&role.template).is_present() => {}
            RoleSource::Named(name) => roles.push(role.read(name.clone(), source.root)?),
            RoleSource::Each { path, name } => {
                let all = source.root.at(path);
                all.at_most(limits::POD_SETS)?;
                let items = if name.is_some() { all.items().map(drop) } else { all.entries().map(drop) };
                for item in items.map(|()| all.contents())? {
                    let of_key = || syntax::short_name(&item.key().to_ascii_lowercase()).map_err(|it| item.invalid(it));
                    let name = name.as_ref().map_or_else(of_key, |name| role_name(item.at(name)))?;
                    roles.push(role.read(name, item)?);
                }
            }
        }
    }
    if roles.is_empty() {
        return Err(source.root.get("spec").error("has no pod template where its JobKind says"));
    }
    let covered: Vec<_> = roles.iter().map(|role| role.template.steps()).collect();
    report_other_templates(source.root.get("spec"), &covered, context);
    Ok(Plan { roles, ..Plan::default() })
}

/// A slip in a path would otherwise let those pods run past their quota unnoticed.
fn report_other_templates(field: Field<'_>, covered: &[Vec<String>], context: &mut Context) {
    if !field.at("spec.containers").is_list() {
        field.contents().for_each(|inner| report_other_templates(inner, covered, context));
    } else if !covered.contains(&field.steps()) {
        context
            .notice(field, "no role of its JobKind has this pod template, so these pods are neither held nor counted");
    }
}

impl DeclaredRole {
    fn read<'a>(&'a self, name: Name, from: Field<'a>) -> Result<Role<'a>> {
        let count = self.count.as_ref().map(|path| from.at(path).pods(0)).transpose()?.flatten();
        let template = from.at(&self.template).required()?;
        let mut role = Role::new(name, count.unwrap_or(self.default_count), template, template);
        (role.ranks.index, role.ranks.offset) = (self.index_label.clone(), self.first_index);
        Ok(role)
    }
}

fn role(field: Field<'_>) -> Result<DeclaredRole> {
    field.known("name each template count defaultCount indexLabel firstIndex")?;
    let each = field.get("each").parse(|text| path_in("spec.", text))?;
    let root = if each.is_some() { "" } else { "spec." };
    let path = |text: &str| path_in(root, text);
    Ok(DeclaredRole {
        source: match each {
            Some(each) => RoleSource::Each { path: each, name: field.get("name").parse(path)? },
            None => RoleSource::Named(role_name(field.get("name"))?),
        },
        template: field.get("template").require(path)?,
        count: field.get("count").parse(path)?,
        default_count: field.get("defaultCount").pods(0)?.unwrap_or(1),
        index_label: field.get("indexLabel").parse(syntax::label_key)?,
        first_index: field.get("firstIndex").count(0)?.unwrap_or(0),
    })
}

fn sign(field: Field<'_>) -> Result<Sign> {
    let (condition, path) = (field.known("condition path values")?.get("condition"), field.get("path"));
    Field::exclusive(&[condition, path.or(field.get("values"))])?;
    Ok(match condition.parse(syntax::phrase)? {
        Some(name) => Sign::Condition(name),
        None if field.is_present() => Sign::Field {
            path: path.require(|text| path_in("status.", text))?,
            values: field.get("values").filled_list(SIGN_VALUES, |value| value.require(syntax::phrase))?,
        },
        None => Sign::Never,
    })
}

fn path_in(root: &str, text: &str) -> Result<Name, ParseError> {
    let is_key = |key: &str| {
        key.starts_with(|first: char| first.is_ascii_alphabetic())
            && key.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
    };
    if !text.split('.').all(is_key) {
        let hint = "write keys with dots between them; for a list use each, and for a number defaultCount";
        return Err(ParseError::new(text, "is not a path").with_hint(hint));
    }
    if !text.starts_with(root) {
        return Err(ParseError::new(text, "leads elsewhere").with_hint(format!("start it with \"{root}\"")));
    }
    syntax::phrase(text)
}

fn api_version(text: &str) -> Result<Name, ParseError> {
    let parts = text.split_once('/').filter(|(group, _)| group.contains('.'));
    let malformed = || ParseError::new(text, "is not a group and a version").with_hint("write it as example.com/v1");
    let (group, version) = parts.ok_or_else(malformed)?;
    syntax::name(group).and(syntax::short_name(version)).map(|_| text.into())
}

fn kind_name(text: &str) -> Result<Name, ParseError> {
    syntax::short_name(&text.to_ascii_lowercase()).map(|_| text.into())
}

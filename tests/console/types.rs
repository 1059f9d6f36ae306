//! Generates the console's TypeScript declarations from the OpenAPI document.

use super::*;

const REGENERATE: &str = "UPDATE_DOCS=1 cargo test --test console types";

#[test]
fn the_declarations_follow_the_openapi_document() {
    let document = client(&serve(morning()), None).openapi().unwrap();
    let schemas = document["components"]["schemas"].as_object().unwrap();
    let types: String =
        schemas.iter().map(|(name, schema)| format!("  type {name} = {};\n", type_of(schema, 1))).collect();
    let current =
        format!("// Generated from /openapi.json by `{REGENERATE}`.\n\ndeclare namespace Api {{\n{types}}}\n");
    let path = in_repository("api/console/types.d.ts");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, current).unwrap();
    }
    assert!(current == std::fs::read_to_string(path).unwrap(), "api/console/types.d.ts is stale; run `{REGENERATE}`");
}

/// `depth` is the indentation of the line on which the type starts.
fn type_of(schema: &Value, depth: usize) -> String {
    let each = |list: &[Value]| list.iter().map(|schema| type_of(schema, depth)).collect::<Vec<_>>();
    if let Some(reference) = schema["$ref"].as_str() {
        return reference.trim_start_matches("#/components/schemas/").to_owned();
    }
    if let Some(values) = schema["enum"].as_array() {
        return values.iter().map(Value::to_string).collect::<Vec<_>>().join(" | ");
    }
    if let Some(choices) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
        return each(choices).join(" | ");
    }
    if let Some(parts) = schema["allOf"].as_array() {
        return format!("({})", each(parts).join(") & ("));
    }
    match &schema["type"] {
        Value::Null => "unknown".to_owned(),
        Value::Array(names) => names.iter().map(|name| named(name, schema, depth)).collect::<Vec<_>>().join(" | "),
        name => named(name, schema, depth),
    }
}

fn named(name: &Value, schema: &Value, depth: usize) -> String {
    match (name.as_str().unwrap(), schema["properties"].as_object()) {
        ("integer", _) => "number".to_owned(),
        ("array", _) => format!("Array<{}>", type_of(&schema["items"], depth)),
        ("object", None) => format!("Record<string, {}>", type_of(&schema["additionalProperties"], depth)),
        ("object", Some(properties)) => {
            let indent = "  ".repeat(depth);
            let field = |(name, property): (&String, &Value)| {
                let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
                format!("{indent}  {name}{}: {};\n", if is_required { "" } else { "?" }, type_of(property, depth + 1))
            };
            format!("{{\n{}{indent}}}", properties.iter().map(field).collect::<String>())
        }
        (primitive, _) => primitive.to_owned(),
    }
}

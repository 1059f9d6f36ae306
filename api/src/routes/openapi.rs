//! What the OpenAPI document says of every route, so that no handler repeats it.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::{Extension, Router};
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_axum::routes;

use super::Routes;
use crate::access::Access;
use crate::app::App;
use crate::{ProblemDocument, problem};

/// Adds `/openapi.json`.
pub(super) fn document(routes: Routes) -> Router<Arc<App>> {
    let document = Arc::new(std::sync::OnceLock::new());
    let (schemas, paths, handler) = routes!(openapi);
    let own = (schemas, paths, handler.layer(Extension(document.clone())));
    let (router, api) = Routes::with_openapi(Base::openapi()).merge(routes).routes(own).split_for_parts();
    document.get_or_init(|| api);
    router
}

#[derive(OpenApi)]
#[openapi(
    info(title = "usher", description = "An admission engine for batch and GPU clusters"),
    components(schemas(ProblemDocument))
)]
struct Base;

type Document = Arc<std::sync::OnceLock<utoipa::openapi::OpenApi>>;

/// This document.
#[utoipa::path(get, path = "/openapi.json", tag = "server", security(()), responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
async fn openapi(
    State(app): State<Arc<App>>,
    Extension(document): Extension<Document>,
) -> impl axum::response::IntoResponse {
    let mut document = json!(document.get());
    document["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    if matches!(app.access, Access::Tokens(_)) {
        document["security"] = json!([{"token": []}]);
    }
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in item.as_object_mut().into_iter().flatten() {
            complete(path, method, operation);
        }
    }
    ([(CONTENT_TYPE, "application/json")], Bytes::from(document.to_string()))
}

fn complete(path: &str, method: &str, operation: &mut Value) {
    let problem = json!({problem::MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}});
    operation["responses"]["default"] = json!({"description": "Refused or failed", "content": problem});
    let segments = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let in_path = segments.map(|name| {
        let schema = if name == "n" { json!({"type": "integer", "minimum": 1}) } else { json!({"type": "string"}) };
        json!({"name": name, "in": "path", "required": true, "schema": schema})
    });
    let is_write = super::relay::is_write(&method.to_uppercase(), path);
    let least = (!is_write && path.starts_with("/v1/")).then(|| {
        json!({
            "name": "Usher-Min-Seq",
            "in": "header",
            "description": "Answer from this record or a later one, such as an earlier answer's Usher-Seq header gave.",
            "schema": {"type": "integer", "minimum": 0},
        })
    });
    let key = is_write.then(|| {
        json!({
            "name": "Idempotency-Key",
            "in": "header",
            "description": "A retry with the same key gets the first answer, for 24 hours.",
            "schema": {"type": "string", "minLength": 1, "maxLength": super::call::KEY_BYTES},
        })
    });
    let declared = operation["parameters"].as_array().into_iter().flatten().cloned();
    operation["parameters"] = in_path.chain(declared).chain(key).chain(least).collect();
}

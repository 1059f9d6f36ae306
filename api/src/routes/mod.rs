//! The routes. Every handler under `/v1` takes a [`Call`], which is what identifies its caller.

mod assignments;
mod call;
mod claims;
mod cluster;
mod console;
mod health;
mod history;
mod joined;
mod log;
mod manifests;
mod objects;
mod openapi;
mod progress;
mod queries;
mod relay;
mod shadow;
mod signals;
mod watch;
mod why;
mod workloads;
mod writing;

use std::sync::Arc;
use std::time::Instant;

pub(crate) use assignments::Follower;
use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::X_CONTENT_TYPE_OPTIONS;
use axum::http::{HeaderValue, Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use call::Call;
pub(crate) use progress::Underway;
use utoipa_axum::router::OpenApiRouter;

use crate::Problem;
use crate::app::App;

type Routes = OpenApiRouter<Arc<App>>;
type Reply<T> = Result<axum::Json<T>, Problem>;

pub(crate) fn router(app: Arc<App>) -> Router {
    let parts = [
        manifests::routes(),
        workloads::routes(),
        why::routes(),
        shadow::routes(),
        signals::routes(),
        claims::routes(),
        assignments::routes(),
        objects::routes(),
        cluster::routes(),
        log::routes(),
        history::routes(),
        progress::routes(),
        watch::routes(),
        health::routes(),
    ];
    openapi::document(parts.into_iter().fold(Routes::new(), Routes::merge))
        .merge(console::routes())
        .fallback(no_route)
        .method_not_allowed_fallback(no_method)
        .layer(from_fn_with_state(app.clone(), middleware))
        .with_state(app)
}

async fn middleware(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (started, method) = (Instant::now(), request.method().clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let mut response = match app.access.refuse_foreign(request.uri().path(), request.headers()) {
        Ok(()) if route.as_ref().is_some_and(|route| route.as_str().starts_with("/v1/")) => {
            relay::handle(&app, request, next).await.into_response()
        }
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    // The route's pattern only, as a path or a query may hold anything.
    let (route, status, took) =
        (route.as_ref().map_or("none", MatchedPath::as_str), response.status(), started.elapsed());
    tracing::debug!(%method, route, status = status.as_u16(), ?took, "answered");
    app.metrics.answered(&method, route, status, took);
    response
}

async fn no_route(uri: Uri) -> Problem {
    Problem::new(StatusCode::NOT_FOUND, format!("there is no route {}", uri.path()))
        .with_hint("/openapi.json lists them")
}

async fn no_method(method: Method, uri: Uri) -> Problem {
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        .with_hint("the Allow header lists the methods that it takes")
}

//! The web console's files. They hold no data, so they need no token.

use std::sync::Arc;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::routing::{MethodRouter, get};

use crate::app::App;

/// Trusted Types with no policy make the browser refuse to turn any string into markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

const SHELL: &str = include_str!("../../console/index.html");
const PAGES: [&str; 10] = [
    "/",
    "/workloads",
    "/workloads/{namespace}/{name}",
    "/topology",
    "/timeline",
    "/cycles",
    "/cycles/{n}",
    "/incidents",
    "/accounting",
    "/whatif",
];

macro_rules! files {
    ($($media_type:literal: $($name:literal)*;)*) => {
        &[$($((concat!("/console/", $name), $media_type, include_str!(concat!("../../console/", $name))),)*)*]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "base.css" "pages.css";
    "text/javascript; charset=utf-8":
        "api.js" "charts.js" "controls.js" "dom.js" "format.js" "main.js" "marks.js" "panels.js" "place.js" "session.js"
        "sign-in.js" "slider.js" "widgets.js" "vendor/preact.mjs"
        "pages/accounting.js" "pages/cycle.js" "pages/incidents.js" "pages/node-map.js" "pages/outcomes.js"
        "pages/overview.js" "pages/reservations.js" "pages/timeline.js" "pages/topology.js" "pages/whatif.js"
        "pages/why.js" "pages/workload.js" "pages/workloads.js";
};

pub(super) fn routes() -> Router<Arc<App>> {
    let pages = PAGES.map(|path| (path, "text/html; charset=utf-8", SHELL));
    let add = |router: Router<_>, &(path, media_type, text)| router.route(path, file(media_type, text));
    pages.iter().chain(FILES).fold(Router::new(), add)
}

fn file(media_type: &'static str, text: &'static str) -> MethodRouter<Arc<App>> {
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (REFERRER_POLICY, "same-origin"),
        // An upgraded server must not meet the scripts of the one before.
        (CACHE_CONTROL, "no-cache"),
    ];
    get((headers, text))
}

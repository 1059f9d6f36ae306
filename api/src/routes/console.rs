//! The web console's files. They hold no data, so they need no token.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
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
        &[$($(($name, $media_type, include_str!(concat!("../../console/", $name))),)*)*]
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

/// A browser keeps the files for good, under a path that changes with them, and asks again only for the page.
pub(super) fn routes() -> Router<Arc<App>> {
    let version =
        FILES.iter().fold(&mut blake3::Hasher::new(), |hasher, (.., text)| hasher.update(text.as_bytes())).finalize();
    let root = format!("/console/{}/", &version.to_hex()[..12]);
    // Otherwise it would learn of each import only from the file before.
    let modules = FILES.iter().filter(|(name, ..)| name.ends_with("js"));
    let preloads =
        String::from_iter(modules.map(|(name, ..)| format!(r#"<link rel="modulepreload" href="{root}{name}">"#)));
    let shell = Bytes::from(SHELL.replace("/console/", &root).replace("</head>", &(preloads + "</head>")));
    let pages = PAGES.iter().fold(Router::new(), |router, path| {
        router.route(path, file("text/html; charset=utf-8", "no-cache", shell.clone()))
    });
    FILES.iter().fold(pages, |router, &(name, media_type, text)| {
        router.route(&format!("{root}{name}"), file(media_type, "max-age=31536000, immutable", text.into()))
    })
}

fn file(media_type: &'static str, caching: &'static str, text: Bytes) -> MethodRouter<Arc<App>> {
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, caching),
    ];
    get((headers, text))
}

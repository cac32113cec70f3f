//! The dashboard. It can change grants, so no MCP credential opens it: only a link from
//! `toolyard dashboard`, which proves access to the home.

mod api;
mod calls;
mod installing;
mod keys;
mod logins;
mod plugins;
mod sign_in;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Extension, Path, Request};
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::routing::{any, get};
use http::{Method, StatusCode};
use sign_in::Operators;
pub use sign_in::{dashboard_link, running_dashboard};

use crate::http::{Answer, Refused, pages};
use crate::settings::Settings;

const CONTENT_TYPES: [(&str, &str); 4] = [
    (".html", pages::HTML),
    (".css", "text/css"),
    (".js", "text/javascript"),
    (".svg", "image/svg+xml"),
];

#[derive(rust_embed::Embed)]
#[folder = "assets/dashboard"]
struct Assets;

/// `settings` say which plugins are bundled, and how a component is compiled.
pub(crate) fn router(settings: Arc<Settings>) -> Router {
    let pages = Router::new()
        .route("/dashboard/", get(async || asset("index.html")))
        .route("/dashboard/sign-in", get(sign_in::redeem))
        .route("/dashboard/{*path}", get(async |Path(path): Path<String>| asset(&path)))
        .layer(from_fn(only_get));
    Router::new()
        .route("/dashboard", any(async || pages::redirect("dashboard/")))
        .merge(pages)
        .nest_service("/dashboard/api", api::router())
        .layer(Extension(Arc::new(Operators::new())))
        .layer(Extension(Arc::new(logins::Logins::default())))
        .layer(Extension(settings))
}

/// Refuses even `HEAD`, since a preview of a sign-in link would use the link up.
async fn only_get(request: Request, next: Next) -> Result<Response, Refused> {
    if request.method() != Method::GET {
        return Err(Refused::new(StatusCode::METHOD_NOT_ALLOWED, "use GET"));
    }
    Ok(next.run(request).await)
}

fn asset(path: &str) -> Answer {
    let content_type = CONTENT_TYPES.iter().find(|(ending, _)| path.ends_with(ending));
    match (Assets::get(path), content_type) {
        (Some(file), Some((_, content_type))) => Ok(pages::typed(StatusCode::OK, content_type, file.data.into_owned())),
        _ => Err(Refused::new(StatusCode::NOT_FOUND, "there is no such page")),
    }
}

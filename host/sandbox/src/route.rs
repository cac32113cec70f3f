//! `wasi:http/incoming-handler`.

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use wasmtime_wasi_http::WasiHttpView;
use wasmtime_wasi_http::p2::bindings::http::types::Scheme;

use crate::instance::{Instance, result_too_large};
use crate::plugin::run;
use crate::{Call, Code, Export, Failure, Outcome, Plugin, Settings};

type Served = Result<Response<Bytes>, Failure>;

impl Plugin {
    /// Has the plugin answer an HTTP request.
    pub async fn handle_route(&self, call: Call, request: Request<Bytes>) -> Outcome<Response<Bytes>> {
        run!(self, call, [], |instance, code, settings| serve(
            instance, code, settings, request
        ))
    }
}

async fn serve(
    instance: &mut Instance,
    code: &Code,
    settings: &Settings,
    request: Request<Bytes>,
) -> wasmtime::Result<Served> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let mut http = instance.store.data_mut().http();
    let request = request.map(|body| Full::new(body).map_err(|never| -> wasmtime_wasi_http::Error { match never {} }));
    let params = (
        http.new_incoming_request(Scheme::Http, request)?,
        http.new_response_outparam(sender)?,
    );

    let broken = |what: &str| Failure::own("BAD_RESULT", format!("{} {what}", settings.name));
    // The guest blocks on a full body stream, so the response is read while it runs.
    let read = async {
        let (head, body) = receiver
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or_else(|| broken("gave no HTTP response"))?
            .into_parts();
        match Limited::new(body, settings.limits.result.as_u64() as usize)
            .collect()
            .await
        {
            Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => Err(result_too_large(settings)),
            Err(_) => Err(broken("broke off its HTTP response")),
        }
    };
    let read = async { read.await.map_err(wasmtime::Error::from) };
    let ((), response) = tokio::try_join!(instance.invoke::<_, ()>(code, Export::HandleRoute, params), read)?;
    Ok(Ok(response))
}

use std::io::Read;

use ::http::{Request, Response};
use wasip2::exports::http::incoming_handler::Guest;
use wasip2::http::types::{ErrorCode, Fields, IncomingRequest, Method, OutgoingResponse, ResponseOutparam};

use super::wire::{BodyReader, header_map, write_body};
use crate::exports::Exports;

/// Answers the requests under `/plugins/<name>/`, and sees their paths without that prefix.
///
/// GET, HEAD and OPTIONS may not write. [`caller`](crate::caller) says who is asking.
pub type Handler = fn(Request<Vec<u8>>) -> Response<Vec<u8>>;

#[doc(hidden)]
pub trait Routes {
    const HANDLER: Handler;
}

fn read(incoming: &IncomingRequest) -> Option<Request<Vec<u8>>> {
    let method = incoming.method();
    let method = match &method {
        Method::Get => "GET",
        Method::Head => "HEAD",
        Method::Post => "POST",
        Method::Put => "PUT",
        Method::Delete => "DELETE",
        Method::Connect => "CONNECT",
        Method::Options => "OPTIONS",
        Method::Trace => "TRACE",
        Method::Patch => "PATCH",
        Method::Other(other) => other,
    };
    let mut body = Vec::new();
    BodyReader::new(incoming.consume())?.read_to_end(&mut body).ok()?;
    let mut request = Request::builder()
        .method(method)
        .uri(incoming.path_with_query()?)
        .body(body)
        .ok()?;
    *request.headers_mut() = header_map(&incoming.headers());
    Some(request)
}

impl<P: Routes> Guest for Exports<P> {
    fn handle(incoming: IncomingRequest, out: ResponseOutparam) {
        let Some((head, bytes)) = read(&incoming).map(P::HANDLER).map(Response::into_parts) else {
            return ResponseOutparam::set(out, Err(ErrorCode::HttpProtocolError));
        };
        let fields = Fields::new();
        for (name, value) in &head.headers {
            _ = fields.append(name.as_str(), value.as_bytes());
        }
        let response = OutgoingResponse::new(fields);
        _ = response.set_status_code(head.status.as_u16());
        let body = response.body();
        ResponseOutparam::set(out, Ok(response));
        if let Ok(body) = body {
            write_body(body, &bytes);
        }
    }
}

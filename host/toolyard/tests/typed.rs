//! The typed side of the library: calls, settings, resources, prompts, streams and hooks.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use toolyard::{
    CallError, Caller, Failure, Home, Host, HostBuilder, HttpOptions, Keys, NativePrompt, NativeResource, NativeServer,
    NativeTool, NewKey, Plugin, PluginSettings, Receipt, Rejection, RpcErrorKind, Scope,
};
use tower_service::Service;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Share {
    among: u32,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Portion {
    each: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Review {
    topic: String,
    tone: Option<String>,
}

fn app() -> Plugin {
    let share = NativeTool::new("share", "Shares 12.", |_, Share { among }| async move {
        let each = 12_u32
            .checked_div(among)
            .ok_or_else(|| Failure::new("NOBODY", "there is nobody to share among"))?;
        Ok(Portion { each })
    });
    let wait = NativeTool::new("wait", "Never ends.", |_, _: Share| {
        std::future::pending::<Result<Portion, Failure>>()
    });
    let me = NativeResource::text("me", "app://me", |call| async move {
        Ok(call.caller.id().unwrap().to_owned())
    });
    let review = NativePrompt::new("review", "Asks for a review.", |_, Review { topic, tone }| async move {
        Ok(format!("Review {topic}, {}.", tone.as_deref().unwrap_or("plainly")))
    });
    Plugin::native_server(
        "app",
        NativeServer::default()
            .tool(share)
            .tool(wait)
            .resource(me)
            .prompt(review),
    )
    .unwrap()
}

fn builder() -> HostBuilder {
    Host::builder().plugin(app())
}

fn user(id: &str) -> Arc<Caller> {
    Arc::new(Caller::user(id, Scope::all()))
}

fn failure_of(error: CallError) -> (Failure, Box<Receipt>) {
    let CallError::Failed { failure, receipt } = error else {
        panic!("{error:?}")
    };
    (failure, receipt)
}

#[tokio::test]
async fn a_typed_call_gives_a_typed_result_and_a_receipt_that_serialises() {
    let host = builder().build().unwrap();
    let output = host.call(&user("ada"), "app-share", &Share { among: 4 }).await.unwrap();
    assert_eq!(output.parse::<Portion>().unwrap(), Portion { each: 3 });
    assert!(matches!(output.parse::<Share>(), Err(CallError::Output(_))));
    assert_eq!(serde_json::to_value(&output.receipt).unwrap()["caller"], "ada");
}

#[tokio::test]
async fn each_way_that_a_typed_call_fails_has_its_own_error() {
    let host = builder().build().unwrap();
    let (failure, receipt) = failure_of(
        host.call(&user("ada"), "app-share", &Share { among: 0 })
            .await
            .unwrap_err(),
    );
    assert_eq!(
        (&*failure.code, &*failure.message),
        ("NOBODY", "there is nobody to share among")
    );
    assert_eq!(receipt.ok, Some(false));
    let unknown = host.call(&user("ada"), "app-other", &json!({})).await.unwrap_err();
    assert!(matches!(unknown, CallError::Request(error) if error.kind == RpcErrorKind::UnknownName));
}

#[tokio::test]
async fn typed_settings_take_effect_and_wrong_ones_are_refused() {
    let settings = PluginSettings::default()
        .prefix("")
        .time_limit(Duration::from_millis(20));
    let host = Host::builder()
        .plugin(app().with_settings(settings).unwrap())
        .build()
        .unwrap();
    let (failure, _) = failure_of(host.call(&user("ada"), "wait", &Share { among: 1 }).await.unwrap_err());
    assert_eq!(failure.code, "TIMEOUT");
    assert!(
        app()
            .with_settings(PluginSettings::default().config(&7).unwrap())
            .is_err()
    );
}

#[tokio::test]
async fn resources_and_prompts_are_served_within_the_callers_scope() {
    let host = builder().build().unwrap();
    let ada = user("ada");
    assert_eq!(host.list_resources(&ada).await[0]["uri"], "app://me");
    assert_eq!(
        host.read_resource(&ada, "app://me").await.unwrap()[0].text.as_deref(),
        Some("ada")
    );
    assert_eq!(host.list_prompts(&ada).await[0]["arguments"][1]["required"], false);
    let review = Review {
        topic: "this".into(),
        tone: None,
    };
    let messages = host.get_prompt(&ada, "app-review", &review).await.unwrap();
    assert_eq!(messages[0].content.as_text(), Some("Review this, plainly."));

    let outsider = Arc::new(Caller::user("eve", Scope::servers(["other"])));
    assert!(host.list_resources(&outsider).await.is_empty());
    assert!(host.read_resource(&outsider, "app://me").await.is_err());
    assert!(host.get_prompt(&outsider, "app-review", &review).await.is_err());
}

fn share_request() -> String {
    let params = json!({ "name": "app-share", "arguments": { "among": 6 } });
    format!(
        "{}\n",
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params })
    )
}

#[tokio::test]
async fn mcp_is_served_on_any_stream_until_it_ends() {
    let host = builder().build().unwrap();
    let (client, server) = tokio::io::duplex(64);
    let serving = tokio::spawn(async move {
        let (input, output) = tokio::io::split(server);
        host.serve_stream(Caller::local(), input, output, std::future::pending())
            .await
    });
    let mut client = BufReader::new(client);
    client.write_all(share_request().as_bytes()).await.unwrap();
    let mut line = String::new();
    client.read_line(&mut line).await.unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&line).unwrap()["result"]["content"][0]["text"],
        r#"{"each":2}"#
    );
    drop(client);
    serving.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_hook_refuses_a_call_before_it_runs() {
    let only_ada = builder().before_call(|call| async move {
        if call.caller.id() == Some("ada") {
            return Ok(());
        }
        Err(Failure::new(
            "OVER_QUOTA",
            format!("{} {} is refused", call.tool, call.arguments),
        ))
    });
    let host = only_ada.build().unwrap();
    assert!(host.call(&user("ada"), "app-share", &Share { among: 4 }).await.is_ok());
    let (failure, receipt) = failure_of(
        host.call(&user("eve"), "app-wait", &Share { among: 4 })
            .await
            .unwrap_err(),
    );
    assert_eq!(
        (&*failure.code, &*failure.message),
        ("OVER_QUOTA", r#"app-wait {"among":4} is refused"#)
    );
    assert_eq!(receipt.ok, Some(false));
}

#[tokio::test]
async fn an_authenticators_refusal_stands_against_a_good_key() {
    let folder = tempfile::tempdir().unwrap();
    let host = builder().home(Home::new(&folder).unwrap()).build().unwrap();
    let token = Keys::of(host.storage().unwrap())
        .create(NewKey::named("laptop"))
        .await
        .unwrap();
    let options = HttpOptions::default().try_authenticator(|head| async move {
        match head.headers["x-session"].as_bytes() {
            b"known" => Ok(Some(Caller::user("ada", Scope::all()))),
            b"banned" => Err(Rejection::forbidden("that user is banned")),
            _ => Ok(None),
        }
    });
    let mut service = host.http_service(options).unwrap();
    for (session, status, expected) in [
        ("known", 200, r#""caller":"ada""#),
        ("none", 200, r#""caller":"laptop""#),
        ("banned", 403, "is banned"),
    ] {
        let request = http::Request::post("/mcp")
            .header("host", "localhost")
            .header("authorization", format!("Bearer {token}"))
            .header("x-session", session);
        let response = service
            .call(request.body(Full::new(Bytes::from(share_request()))).unwrap())
            .await
            .unwrap();
        assert_eq!(response.status(), status);
        let body = response.into_body().collect().await.unwrap().to_bytes();
        assert!(str::from_utf8(&body).unwrap().contains(expected), "{body:?}");
    }
}

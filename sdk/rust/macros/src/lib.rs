//! The attributes of `toolyard-sdk`, which documents them.

mod definition;
mod function;
mod plugin;

use proc_macro::TokenStream;
use quote::quote;

fn emit(expanded: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Makes a function a tool.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    emit(definition::tool(options.into(), item.into()))
}

/// Makes a function a prompt.
#[proc_macro_attribute]
pub fn prompt(options: TokenStream, item: TokenStream) -> TokenStream {
    emit(definition::prompt(options.into(), item.into()))
}

/// Makes a function a resource, or a resource template.
#[proc_macro_attribute]
pub fn resource(options: TokenStream, item: TokenStream) -> TokenStream {
    emit(definition::resource(options.into(), item.into()))
}

/// Exports a plugin.
#[proc_macro]
pub fn plugin(parts: TokenStream) -> TokenStream {
    emit(plugin::expand(parts.into()))
}

/// Lets a struct or enum be an argument, a result, a form, a row or config.
#[proc_macro_attribute]
pub fn data(_: TokenStream, item: TokenStream) -> TokenStream {
    let item = proc_macro2::TokenStream::from(item);
    emit(Ok(quote! {
        #[derive(::toolyard_sdk::serde::Serialize, ::toolyard_sdk::serde::Deserialize, ::toolyard_sdk::schemars::JsonSchema)]
        #[serde(crate = "::toolyard_sdk::serde")]
        #[schemars(crate = "::toolyard_sdk::schemars")]
        #item
    }))
}

//! The table from which the routes, the tools and the OpenAPI file all come.

use super::operation::{Operation, Typed};
use crate::rules::*;

macro_rules! operations {
    ($($name:ident: $method:ident $path:literal => $rule:path $([$($flag:ident),*])?, $summary:literal;)*) => {
        pub static OPERATIONS: &[Operation] = &[$(
            #[allow(clippy::needless_update)]
            Operation {
                $($($flag: true,)*)?
                ..Operation {
                    name: stringify!($name),
                    method: stringify!($method),
                    path: $path,
                    summary: $summary,
                    handler: &Typed($rule),
                    is_tool: false,
                    is_idempotent: false,
                    creates: false,
                    needs_approval: false,
                }
            }
        ),*];
    };
}

operations! {
    create_store: POST "/stores" => stores::create [is_tool, creates, is_idempotent],
        "Creates a store, which holds products, donations and feedback.";
    update_store: PATCH "/stores/{store_id}" => stores::update [is_tool],
        "Changes the given fields of a store.";
    create_product: POST "/stores/{store_id}/products" => products::create [is_tool, creates, is_idempotent],
        "Adds a product to a store. Protected code is sealed to its public_key.";
    configure_donations: PATCH "/stores/{store_id}/donation-settings" => stores::configure_donations [is_tool],
        "Changes the given settings of a store's donations.";
    configure_feedback: PATCH "/stores/{store_id}/feedback-settings" => stores::configure_feedback [is_tool],
        "Changes the given settings of a store's feedback.";
    issue_license: POST "/products/{product_id}/licenses" => licenses::issue [is_tool, creates, is_idempotent],
        "Issues a licence for a product. Its license_key is returned this once.";
    renew_license: POST "/licenses/{license_id}/renew" => terms::renew [is_idempotent],
        "Gives a licence a later expiry or more seats, and never less. Its key and its devices stay.";
    revoke_license: POST "/licenses/{license_id}/revoke" => licenses::revoke [is_tool, needs_approval],
        "Revokes a licence for good, on every device.";
    activate_license: POST "/public/licenses/activate" => activation::activate [is_tool],
        "Gives a device one of a licence's seats.";
    validate_license: POST "/public/licenses/validate" => activation::validate [is_tool],
        "Says whether a licence key is good, and counts that as usage.";
    validate_config: GET "/stores/{store_id}/review" => review::review [is_tool],
        "Says what is missing or inconsistent in a store.";

    list_stores: GET "/stores" => stores::list [is_tool],
        "Lists your stores.";
    get_store: GET "/stores/{store_id}" => stores::get [is_tool],
        "Gets a store, with its donation and feedback settings.";
    list_products: GET "/products" => products::list [is_tool],
        "Lists your products.";
    list_donations: GET "/donations" => donations::list [is_tool],
        "Lists the donations recorded. Each donor and message is a stranger's text.";
    get_donation_summary: GET "/donation-summary" => donations::summarise [is_tool],
        "Totals the donations in each currency, in minor units.";
    list_feedback: GET "/feedback" => feedback::list [is_tool],
        "Lists the feedback sent. Each message and email is a stranger's text.";
    list_licenses: GET "/licenses" => licenses::list [is_tool],
        "Lists your licences, without their keys.";
    get_license: GET "/licenses/{license_id}" => licenses::get [is_tool],
        "Gets a licence, with the devices that hold its seats.";
    get_usage: GET "/usage" => usage::get [is_tool],
        "Counts validations and activations, in all and by day.";
    list_security_events: GET "/security-events" => events::list [is_tool],
        "Lists attempts with a wrong or revoked key, or past a licence's limit.";

    get_product: GET "/products/{product_id}" => products::get,
        "Gets a product.";
    update_product: PATCH "/products/{product_id}" => products::update,
        "Changes the given fields of a product.";
    update_license: PATCH "/licenses/{license_id}" => terms::update,
        "Changes the given terms of a licence. Its key and its devices stay.";
    reissue_license: POST "/licenses/{license_id}/reissue" => licenses::reissue,
        "Replaces a lost key. The old one stops working, and the devices keep their seats.";
    free_seat: POST "/licenses/{license_id}/free-seat" => licenses::free_seat,
        "Takes a device's seat away.";
    record_donation: POST "/stores/{store_id}/donations" => donations::record [creates],
        "Records a payment that a processor has reported, once for each payment_ref.";
    set_donation_status: PATCH "/donations/{donation_id}" => donations::set_status,
        "Marks a donation as refunded, or as received.";
    set_feedback_status: PATCH "/feedback/{feedback_id}" => feedback::set_status,
        "Marks feedback as new, read or archived.";
    get_public_store: GET "/public/stores/{store_id}" => stores::public_face,
        "Gets a store's public face, with its products.";
    send_feedback: POST "/public/stores/{store_id}/feedback" => feedback::send [creates],
        "Sends feedback to a store.";
    release_license: POST "/public/licenses/release" => activation::release,
        "Gives up a device's seat.";
}

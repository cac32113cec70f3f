CREATE TABLE stores (
    created_at {{id}}, id TEXT NOT NULL UNIQUE, seller TEXT NOT NULL,
    name TEXT NOT NULL, description TEXT, url TEXT, support_email TEXT, currency TEXT, status TEXT NOT NULL,
    donations TEXT NOT NULL, donations_turned_off BOOLEAN NOT NULL DEFAULT FALSE,
    feedback TEXT NOT NULL, feedback_turned_off BOOLEAN NOT NULL DEFAULT FALSE);
CREATE INDEX stores_by_seller ON stores (seller, created_at);

CREATE TABLE products (
    created_at {{id}}, id TEXT NOT NULL UNIQUE, seller TEXT NOT NULL, store_id TEXT NOT NULL REFERENCES stores (id),
    name TEXT NOT NULL, description TEXT, price BIGINT, currency TEXT, max_activations BIGINT NOT NULL, status TEXT NOT NULL,
    public_key TEXT NOT NULL, private_key {{bytes}} NOT NULL);
CREATE INDEX products_by_seller ON products (seller, created_at);
CREATE INDEX products_by_store ON products (store_id, created_at);

CREATE TABLE licenses (
    created_at {{id}}, id TEXT NOT NULL UNIQUE, seller TEXT NOT NULL, store_id TEXT NOT NULL,
    product_id TEXT NOT NULL REFERENCES products (id), key_hash {{bytes}} NOT NULL UNIQUE, key_hint TEXT NOT NULL,
    max_activations BIGINT NOT NULL, activations BIGINT NOT NULL DEFAULT 0, expires_at BIGINT, revoked_at BIGINT,
    customer TEXT, payment_ref TEXT);
CREATE INDEX licenses_by_seller ON licenses (seller, created_at);
CREATE INDEX licenses_by_store ON licenses (store_id, created_at);
CREATE INDEX licenses_by_product ON licenses (product_id, created_at);
CREATE INDEX licenses_by_customer ON licenses (customer, created_at) WHERE customer IS NOT NULL;
CREATE INDEX licenses_by_payment ON licenses (payment_ref, created_at) WHERE payment_ref IS NOT NULL;
CREATE INDEX revoked_licenses ON licenses (seller, created_at) WHERE revoked_at IS NOT NULL;
CREATE INDEX expiring_licenses ON licenses (seller, created_at, expires_at) WHERE expires_at IS NOT NULL AND revoked_at IS NULL;

CREATE TABLE activations (
    license_id TEXT NOT NULL REFERENCES licenses (id), device_id TEXT NOT NULL, activated_at BIGINT NOT NULL,
    PRIMARY KEY (license_id, device_id));

CREATE TABLE donations (
    created_at {{id}}, id TEXT NOT NULL UNIQUE, seller TEXT NOT NULL, store_id TEXT NOT NULL REFERENCES stores (id),
    amount BIGINT NOT NULL, currency TEXT NOT NULL, payment_ref TEXT NOT NULL, donor TEXT, message TEXT, status TEXT NOT NULL,
    UNIQUE (seller, payment_ref));
CREATE INDEX donations_by_seller ON donations (seller, created_at);
CREATE INDEX donations_by_store ON donations (store_id, created_at);
CREATE INDEX refunded_donations ON donations (seller, created_at) WHERE status = 'refunded';

CREATE TABLE feedback (
    created_at {{id}}, id TEXT NOT NULL UNIQUE, seller TEXT NOT NULL, store_id TEXT NOT NULL REFERENCES stores (id),
    product_id TEXT, message TEXT NOT NULL, rating BIGINT, email TEXT, status TEXT NOT NULL);
CREATE INDEX feedback_by_seller ON feedback (seller, created_at);
CREATE INDEX feedback_by_store ON feedback (store_id, created_at);
CREATE INDEX feedback_by_product ON feedback (product_id, created_at) WHERE product_id IS NOT NULL;
CREATE INDEX feedback_by_status ON feedback (store_id, status, created_at);

CREATE TABLE security_events (
    created_at {{id}}, id TEXT NOT NULL, seller TEXT NOT NULL, store_id TEXT, product_id TEXT, license_id TEXT,
    code TEXT NOT NULL, action TEXT NOT NULL, device_id TEXT);
CREATE INDEX security_events_by_seller ON security_events (seller, created_at);
CREATE INDEX security_events_by_code ON security_events (seller, code, created_at);

CREATE TABLE usage (
    seller TEXT NOT NULL, day BIGINT NOT NULL, store_id TEXT NOT NULL, product_id TEXT NOT NULL,
    validations BIGINT NOT NULL, activations BIGINT NOT NULL, refused BIGINT NOT NULL,
    PRIMARY KEY (seller, day, product_id));

CREATE TABLE idempotency (
    seller TEXT NOT NULL, operation TEXT NOT NULL, key TEXT NOT NULL, request_hash {{bytes}} NOT NULL, response TEXT NOT NULL,
    PRIMARY KEY (seller, operation, key));

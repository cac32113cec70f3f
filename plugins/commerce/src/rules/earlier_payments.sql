CREATE TABLE earlier_payments (
    payment_ref TEXT NOT NULL, license_id TEXT NOT NULL REFERENCES licenses (id), PRIMARY KEY (payment_ref, license_id));

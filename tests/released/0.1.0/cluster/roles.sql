--
-- PostgreSQL database cluster dump
--


SET default_transaction_read_only = off;

SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;

--
-- Roles
--

CREATE ROLE toolyard;
ALTER ROLE toolyard WITH NOSUPERUSER INHERIT NOCREATEROLE NOCREATEDB LOGIN NOREPLICATION NOBYPASSRLS PASSWORD 'SCRAM-SHA-256$4096:fg+G7Ee5pkoS9Q+UHy4pSQ==$5M3oV7tdTXhYAvvCf1THWC7wK+ZoCeOEyEmFXjKsu9Q=:4Jnoem+XNbW6ampFi2Bn7xrk7gbydUB6kHa6KuOG7Ao=';
COMMENT ON ROLE toolyard IS 'Toolyard cluster';
CREATE ROLE toolyard_collections;
ALTER ROLE toolyard_collections WITH NOSUPERUSER INHERIT NOCREATEROLE NOCREATEDB LOGIN NOREPLICATION NOBYPASSRLS PASSWORD 'SCRAM-SHA-256$4096:S0j+z47HEjy0NAnBgxlXkQ==$62YSosBEOrvBYZ/H3uekSJTbtxjuU2+1aLKffqYKAsw=:OnMYKX/AjMEQgubzsZsmPSVR/cyyskrn8fTmE45lyMw=';
COMMENT ON ROLE toolyard_collections IS 'Toolyard plugin';
CREATE ROLE toolyard_commerce;
ALTER ROLE toolyard_commerce WITH NOSUPERUSER INHERIT NOCREATEROLE NOCREATEDB LOGIN NOREPLICATION NOBYPASSRLS PASSWORD 'SCRAM-SHA-256$4096:CGEyNs5GBvKSnQCSzZ8g1w==$eFCujjfkwHMIwLfAWoRpuRm3pXNywmHggIygiBRWHN0=:fuTWIwEcBjmyYbQZq44zJ0g2cMEI8xDr71KNcfbNmkY=';
COMMENT ON ROLE toolyard_commerce IS 'Toolyard plugin';
CREATE ROLE toolyard_protect;
ALTER ROLE toolyard_protect WITH NOSUPERUSER INHERIT NOCREATEROLE NOCREATEDB LOGIN NOREPLICATION NOBYPASSRLS PASSWORD 'SCRAM-SHA-256$4096:CuCGfxD6zerKw2CIRrFPsw==$7HZ7Rabj9hFS58f68PcqkoPPfyN+eU8dY1Pg7Xmlv7k=:MjcZCZkLVLTWOHdlF9jeb5HAsOr9EXxnucQKaALQkt8=';
COMMENT ON ROLE toolyard_protect IS 'Toolyard plugin';
CREATE ROLE "toolyard_receipt-log";
ALTER ROLE "toolyard_receipt-log" WITH NOSUPERUSER INHERIT NOCREATEROLE NOCREATEDB LOGIN NOREPLICATION NOBYPASSRLS PASSWORD 'SCRAM-SHA-256$4096:t4fLUG1b2dpcdiXSEQ1UkA==$OCBEmxurkxrCH+Awsy0qWfcctmLHWWmNx09N+r+oBiE=:dlZncr37MmvxMWYgsVeNF3ZaizhdbvFad04l2fPwV6w=';
COMMENT ON ROLE "toolyard_receipt-log" IS 'Toolyard plugin';

--
-- User Configurations
--


--
-- Role memberships
--

GRANT toolyard TO postgres GRANTED BY postgres;
GRANT toolyard_collections TO postgres GRANTED BY postgres;
GRANT toolyard_commerce TO postgres GRANTED BY postgres;
GRANT toolyard_protect TO postgres GRANTED BY postgres;
GRANT "toolyard_receipt-log" TO postgres GRANTED BY postgres;





--
-- PostgreSQL database cluster dump complete
--


-- A PostgreSQL database of schema version 1, from pg_dump --inserts.
CREATE TABLE public.records (
    id bigint NOT NULL,
    "time" timestamp with time zone NOT NULL,
    received timestamp with time zone NOT NULL,
    facility smallint NOT NULL,
    severity smallint NOT NULL,
    flags smallint NOT NULL,
    peer text NOT NULL,
    host text NOT NULL,
    app text NOT NULL,
    pid text NOT NULL,
    msgid text NOT NULL,
    data text NOT NULL,
    message text NOT NULL,
    raw bytea
);
ALTER TABLE public.records ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.records_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.records_schema (
    version integer NOT NULL
);
INSERT INTO public.records OVERRIDING SYSTEM VALUE VALUES (1, '2026-10-11 10:00:00.000001+00', '2026-10-12 12:00:00+00', 20, 5, 0, '192.0.2.7', 'web_1', 'shop', '8710', 'ID47', '[x@1 a="é"]', 'paid 100% in full', NULL);
INSERT INTO public.records OVERRIDING SYSTEM VALUE VALUES (2, '2026-10-11 12:00:00+00', '2026-10-12 12:00:00+00', 4, 2, 0, '192.0.2.7', 'WEB21', 'sshd', '', '', '', '''); DROP TABLE records; --', NULL);
INSERT INTO public.records OVERRIDING SYSTEM VALUE VALUES (3, '2026-10-11 11:00:00+00', '2026-10-12 12:00:00+00', 1, 3, 0, '192.0.2.7', 'db1', 'postfix/smtpd', '', '', '', 'two
lines', NULL);
INSERT INTO public.records OVERRIDING SYSTEM VALUE VALUES (4, '2026-10-11 13:00:00+00', '2026-10-12 12:00:00+00', 1, 7, 0, '192.0.2.7', 'db1', 'shop', '', '', '', 'caf� � Paid', '\x636166e920002050616964');
INSERT INTO public.records OVERRIDING SYSTEM VALUE VALUES (5, '2026-10-12 12:00:00+00', '2026-10-12 12:00:00+00', 1, 5, 1, '192.0.2.7', '192.0.2.7', '', '', '', '', 'no header \ at all', NULL);
INSERT INTO public.records OVERRIDING SYSTEM VALUE VALUES (6, '0001-01-01 00:00:00+00', '2026-10-12 12:00:00+00', 1, 5, 0, '192.0.2.7', 'old', '', '', '', '', '', NULL);
INSERT INTO public.records_schema VALUES (1);
SELECT pg_catalog.setval('public.records_id_seq', 6, true);
ALTER TABLE ONLY public.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (id);
CREATE INDEX records_time ON public.records USING btree ("time");

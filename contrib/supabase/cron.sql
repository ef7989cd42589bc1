-- Calls the edge function whenever a sync is due. Run it after setup.sql; it may be run again.
-- It needs pg_cron, pg_net, and two secrets in Vault: syncd_function_url and syncd_cron_secret.
begin;

-- The secret is read at each call, so that it stands neither in cron.job nor in cron's log.
create or replace function syncd.call_if_due() returns void
language plpgsql set search_path = '' as $$
declare
    url text := (select decrypted_secret from vault.decrypted_secrets
                 where name = 'syncd_function_url');
    secret text := (select decrypted_secret from vault.decrypted_secrets
                    where name = 'syncd_cron_secret');
begin
    if url is null or secret is null then
        raise exception 'Vault lacks syncd_function_url or syncd_cron_secret';
    end if;
    perform net.http_post(
        url := rtrim(url, '/') || '/sync',
        headers := jsonb_build_object('Content-Type', 'application/json',
                                      'Authorization', 'Bearer ' || secret),
        timeout_milliseconds := 90000)
    from syncd.sync where due_at <= now() and leased_until < now();
    -- pg_cron logs each minute's call, and never prunes its log.
    delete from cron.job_run_details
    where jobid in (select jobid from cron.job where jobname = 'syncd')
        and end_time < now() - interval '1 day';
end
$$;
revoke all on function syncd.call_if_due from public, anon, authenticated;

select cron.schedule('syncd', '* * * * *', 'select syncd.call_if_due()');
commit;

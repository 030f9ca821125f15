/* The least that any tracer, and any sampler with a thread of its own, can cost. */
#include <pthread.h>
#include <ruby.h>
#include <ruby/debug.h>

static void nothing(VALUE data, rb_trace_arg_t *event) {}

static VALUE with_empty_hook(VALUE self) {
    rb_add_event_hook2((rb_event_hook_func_t)nothing, RUBY_EVENT_CALL | RUBY_EVENT_RETURN, Qnil,
                       RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG);
    rb_yield(Qnil);
    rb_remove_event_hook((rb_event_hook_func_t)nothing);
    return Qnil;
}

static void *tick(void *unused) {
    for (;;) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static VALUE with_bare_ticker(VALUE self) {
    pthread_t ticker;
    pthread_create(&ticker, NULL, tick, NULL);
    rb_yield(Qnil);
    pthread_cancel(ticker);
    pthread_join(ticker, NULL);
    return Qnil;
}

void Init_floors(void) {
    rb_define_global_function("with_empty_hook", with_empty_hook, 0);
    rb_define_global_function("with_bare_ticker", with_bare_ticker, 0);
}

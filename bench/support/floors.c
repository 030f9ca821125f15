/* The least that any tracer, any sampler with a thread of its own, and any follower of objects can cost. */
#include <pthread.h>
#include <ruby.h>
#include <ruby/debug.h>

static volatile unsigned long long reading;

static void nothing(VALUE data, rb_trace_arg_t *event) {}

static void read_counter(VALUE data, rb_trace_arg_t *event) {
#ifdef __x86_64__
    reading = __builtin_ia32_rdtsc();
#endif
}

static VALUE with_hook(VALUE self, VALUE reads_counter) {
    rb_event_hook_func_t hook = (rb_event_hook_func_t)(RTEST(reads_counter) ? read_counter : nothing);
    rb_add_event_hook2(hook, RUBY_EVENT_CALL | RUBY_EVENT_RETURN, Qnil,
                       RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG);
    rb_yield(Qnil);
    rb_remove_event_hook(hook);
    return Qnil;
}

static VALUE with_object_hook(VALUE self) {
    rb_add_event_hook2((rb_event_hook_func_t)nothing, RUBY_INTERNAL_EVENT_NEWOBJ | RUBY_INTERNAL_EVENT_FREEOBJ, Qnil,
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
    rb_define_global_function("with_hook", with_hook, 1);
    rb_define_global_function("with_object_hook", with_object_hook, 0);
    rb_define_global_function("with_bare_ticker", with_bare_ticker, 0);
}

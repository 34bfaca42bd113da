/* Linux maps a program in runs of 64 KiB or more. Code that the controller seldom or never runs is set apart, so that little
   of it is resident. A function goes to the first pattern that it matches. A wrong pattern costs memory, and nothing else. */
SECTIONS {
  /* What the controller uses of the command line, and generic code that is shared under the name of any one of its users. */
  .text.used : {
    *(.text.*3cli4main* .text.*3cli10controller* .text.*3cli6access* .text.*3cli*clap_builder* .text.*7raw_vec*
      .text.*8indexmap3map*IndexMap*RandomState*)
  }
  .text.compiler : {
    *(.text.*cranelift_codegen[0-9]* .text.*cranelift_assembler* .text.*cranelift_frontend[0-9]*)
    *(.text.*internal_cranelift[0-9]* .text.*regalloc2[0-9]* .text.*pulley_interpreter[0-9]*)
    *(.text.*wasmparser[0-9]* .text.*wasm_encoder* .text.*wasm_metadata[0-9]* .text.*wit_parser[0-9]* .text.*wit_component[0-9]*)
    *(.text.*gimli[0-9]* .text.*6object5write* .text.*7compile* .text.*environ4fact* .text.*9translate* .text.*3dfg*)
  }
  .text.commands : {
    *(.text.*3cli[0-9]* .text.*8simulate[0-9]* .text.*7capture[0-9]* .text.*8snapshot*)
    *(.text.*annotate_snippets[0-9]* .text.*clap_complete[0-9]* .text.*comfy_table[0-9]* .text.*indicatif[0-9]*)
  }
  .text.seldom : {
    *(.text.*jsonpath_rust[0-9]* .text.*regex_automata[0-9]* .text.*regex_syntax[0-9]* .text.*aho_corasick[0-9]*)
    *(.text.*9visit_map* .text.*4sort6stable* .text.*4sort8unstable* .text.*BalancingContext* .text.*5fetch[0-9]*)
  }
}
INSERT AFTER .text;

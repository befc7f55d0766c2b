//! Public enums whose variants each print as one fixed name.

macro_rules! named {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal),* $(,)? }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$doc])* $variant,)*
        }

        impl $name {
            /// Every one that this release has.
            pub const ALL: &[$name] = &[$($name::$variant),*];
        }

        /// A name for programs, which stays the same from one release to the next.
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(match self {
                    $($name::$variant => $word,)*
                })
            }
        }
    };
}

pub(super) use named;
